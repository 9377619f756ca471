// Static quantization: per channel, per group of rows, and per tensor.

#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/groups.h"
#include "ops/ascend/quantization/quantize.h"

namespace cardless {
namespace {

struct NpuQuantize {
  static constexpr auto kOp = "npu::npu_quantize";
  static constexpr auto kSignature =
      "(Tensor self, Tensor scales, Tensor? zero_points, int dtype, "
      "int axis=1, bool div_mode=True) -> Tensor";
  static constexpr auto kSizes =
      "self if div_mode else resized(self, -1, fixed(self.size(-1)))";

  static Tensor Plan(Call call, Tensor self, Tensor scales, Tensor zero_points,
                     int64_t dtype, int64_t axis, bool div_mode) {
    AcceptDtypes(call, "self", self, kFloats);
    AcceptRanks(call, "self", self, 1, kCardlessMaxRank);
    AcceptDtypes(call, "scales", scales, kFloats);
    AcceptShape(call, "zero_points", zero_points, scales.sizes());
    const auto along = [&](int64_t dim, Tensor tensor) {
      return AlongAxis(call, self, dim, tensor);
    };
    if (div_mode) {
      AcceptRank(call, "scales", scales, 1);
      return Quantized(
          call, 0,
          AcceptElementType(
              call, "dtype", dtype,
              {elements::kInt8, elements::kUint8, elements::kInt32,
               elements::kE4M3, elements::kE5M2, elements::kHiFloat8}),
          self,
          {.over = along(axis, scales), .plus = along(axis, zero_points)});
    }
    AcceptRange(call, "axis", axis, -2);
    // Without `div_mode`, the vendor reads every axis except -2 as the last
    // one, and int32 as packed int4.
    const int64_t dim = axis == -2 ? -2 : -1;
    const ElementType element = AcceptElementType(
        call, "dtype", dtype,
        {elements::kInt8, elements::kInt4, elements::kInt32, elements::kE4M3,
         elements::kE5M2, elements::kHiFloat8});
    return Quantized(
        call, 0, element == elements::kInt32 ? elements::kInt4 : element, self,
        {.times = along(dim, scales), .plus = along(dim, zero_points)});
  }

  // Returns a view of the scales or the zero points that broadcasts to `self`.
  static Tensor AlongAxis(Call call, Tensor self, int64_t axis, Tensor tensor) {
    if (!tensor) return tensor;
    if (tensor.numel() == 1) return call.Flatten(tensor);
    const int dim = call.WrapDim(axis, self.rank());
    Shape sizes = Shape::Filled(self.rank(), 1);
    sizes[dim] = self.size(dim);
    AcceptShape(call, "scales", tensor,
                tensor.rank() == 1 ? Shape{self.size(dim)} : sizes);
    return call.Reshape(tensor, sizes);
  }
};

struct GroupQuant {
  static constexpr auto kOp = "npu::npu_group_quant";
  // The vendor declares `dst_dtype` as a ScalarType. It is an int here, because
  // the plugin ABI has no dtype for qint8.
  static constexpr auto kSignature =
      "(Tensor x, Tensor scale, Tensor group_index, *, Tensor? offset=None, "
      "int? dst_dtype=None) -> Tensor";
  static constexpr auto kSizes = "resized(x, -1, fixed(x.size(-1)))";

  static Tensor Plan(Call call, Tensor x, Tensor scale, Tensor group_index,
                     Tensor offset, std::optional<int64_t> dst_dtype) {
    AcceptDtypes(call, "x", x, kFloats);
    AcceptRank(call, "x", x, 2);
    AcceptDtypes(call, "scale", scale, kFloats);
    const RowGroups groups(call, "group_index", group_index, GroupList::kTotals,
                           x.size(0), RowGroups::kCoversRows);
    AcceptShape(call, "scale", scale, groups.sizes() + Shape{x.size(1)});
    return Quantized(call, 0,
                     AcceptElementType(call, "dst_dtype", dst_dtype,
                                       {elements::kInt8, elements::kInt4}),
                     x,
                     {.times = groups.Spread(AsFloat32(call, scale)),
                      .plus = AcceptPerChannel(call, "offset", offset, 1)});
  }
};

struct QuantizePerTensor {
  static constexpr auto kOp = "atb::_npu_quantize_per_tensor";
  static constexpr auto kSignature =
      "(Tensor x, Tensor scale, Tensor zero_point, Tensor(a!) y) -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor x, Tensor scale, Tensor zero_point,
                   Tensor y) {
    AcceptDtypes(call, "x", x, kFloats);
    AcceptRanks(call, "x", x, 1, kCardlessMaxRank);
    AcceptDtypes(call, "scale", scale, kFloats);
    AcceptDtypes(call, "y", y, kInt8s);
    AcceptShape(call, "y", y, x.sizes());
    Value plus;
    if (zero_point.numel() > 0) {
      AcceptShape(call, "zero_point", zero_point, scale.sizes());
      plus = zero_point;
    }
    // Unlike the other operators, this one rounds before it adds the zero
    // point.
    scale = AsFloat32(call, scale).Expand(x.sizes());
    Quantize(call, y, elements::kInt8,
             Quantized(call, -1, elements::kInt32, x, {.over = scale}),
             {.plus = plus});
  }
};

}  // namespace

CARDLESS_EXPORT(NpuQuantize, GroupQuant, QuantizePerTensor);

}  // namespace cardless
