// RMS norms whose result is quantised before it is ever rounded to a half.

#include <array>
#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/arguments.h"
#include "ops/ascend/quantization/dynamic.h"

namespace cardless {
namespace {

// In float32.
Tensor AcceptSum(Call call, Tensor x1, Tensor x2, int least_rank) {
  AcceptDtypes(call, "x1", x1, kHalves);
  AcceptRanks(call, "x1", x1, least_rank, kVendorMaxRank);
  AcceptLike(call, "x2", x2, "x1", x1);
  return Rescaled(call, x1, {.plus = x2});
}

// In float32, as is `x`. `gamma` and `beta` need the dtype `dtype`.
Tensor Normalized(Call call, Tensor x, Dtype dtype, Tensor gamma, Tensor beta,
                  double epsilon) {
  AcceptDtypes(call, "gamma", gamma, 1 << dtype);
  AcceptDtypes(call, "beta", beta, 1 << dtype);
  AcceptShape(call, "beta", beta, gamma.sizes());
  const Tensor y = Invoke<2>(call, "npu::npu_rms_norm", x,
                             AsFloat32(call, gamma), epsilon)[0];
  return beta ? Rescale(call, y, y, {.plus = beta}) : y;
}

// For a branch that is not asked for.
Tensor UnusedLevels(Call call, int result, const Element& element,
                    const Shape& sizes) {
  return WithTrueDtype(call, ZerosResult(call, result, element.storage, sizes),
                       element);
}

struct AddRmsNormQuant {
  static constexpr auto kOp = "npu::npu_add_rms_norm_quant";
  static constexpr auto kSignature =
      "(Tensor x1, Tensor x2, Tensor gamma, Tensor scales1, "
      "Tensor? zero_points1, Tensor? beta=None, Tensor? scales2=None, "
      "Tensor? zero_points2=None, *, int axis=-1, float epsilon=1e-06, "
      "bool div_mode=True, int? dst_type=None) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "x1";

  static std::array<Tensor, 3> Plan(Call call, Tensor x1, Tensor x2,
                                    Tensor gamma, Tensor scales1,
                                    Tensor zero_points1, Tensor beta,
                                    Tensor scales2, Tensor zero_points2,
                                    int64_t axis, double epsilon, bool div_mode,
                                    std::optional<int64_t> dst_type) {
    AcceptValues(call, "axis", axis, {-1});
    const Element element =
        AcceptElement(call, "dst_type", dst_type,
                      {elements::kInt8, elements::kE4M3, elements::kE5M2});
    if (zero_points2) Require(call, "scales2", scales2, "with `zero_points2`");
    const Tensor sum = AcceptSum(call, x1, x2, 1);
    const Tensor y = Normalized(call, sum, x1.dtype(), gamma, beta, epsilon);
    const auto accept = [&](const char* name, Tensor tensor, DtypeSet dtypes) {
      AcceptDtypes(call, name, tensor, dtypes);
      if (tensor && tensor.sizes() != Shape{1})
        AcceptShape(call, name, tensor, gamma.sizes());
      return tensor;
    };
    const auto branch = [&](int result, Tensor scales, Tensor zero_points) {
      if (!scales) return UnusedLevels(call, result, element, y.sizes());
      Affine affine = {.plus =
                           accept(result == 0 ? "zero_points1" : "zero_points2",
                                  zero_points, kFloats | kInt32s)};
      (div_mode ? affine.over : affine.times) =
          accept(result == 0 ? "scales1" : "scales2", scales, kFloats);
      return Quantized(call, result, element, y, affine);
    };
    return {branch(0, scales1, zero_points1), branch(1, scales2, zero_points2),
            call.Copy(call.Result(2, x1.dtype(), x1.sizes()), sum)};
  }
};

struct AddRmsNormDynamicQuant {
  static constexpr auto kOp = "npu::npu_add_rms_norm_dynamic_quant";
  static constexpr auto kSignature =
      "(Tensor x1, Tensor x2, Tensor gamma, *, Tensor? smooth_scale1=None, "
      "Tensor? smooth_scale2=None, Tensor? beta=None, float epsilon=1e-6, "
      "bool[2]? output_mask=None, int? y_dtype=None) "
      "-> (Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "levels = resized(x1, -1, fixed(x1.size(-1)))\n"
      "levels, levels, x1, x1.shape[:-1], x1.shape[:-1]";

  static std::array<Tensor, 5> Plan(Call call, Tensor x1, Tensor x2,
                                    Tensor gamma, Tensor smooth_scale1,
                                    Tensor smooth_scale2, Tensor beta,
                                    double epsilon, Shape mask,
                                    std::optional<int64_t> y_dtype) {
    const Element element = AcceptElement(
        call, "y_dtype", y_dtype,
        {elements::kInt8, elements::kInt4, elements::kE4M3, elements::kE5M2});
    if (mask.size() == 0) mask = {1, smooth_scale1 && smooth_scale2};
    call.Check(mask.size() == 2 && mask != Shape{0, 0},
               "`output_mask` needs two flags, of which one is True");
    const Tensor sum = AcceptSum(call, x1, x2, 2);
    AcceptShape(call, "gamma", gamma, {x1.size(-1)});
    const Tensor y = Normalized(call, sum, x1.dtype(), gamma, beta, epsilon);
    const auto branch = [&](int i, const char* name, Tensor smooth) {
      if (mask[i] == 0) {
        AcceptOnlyNone(call, name, smooth, "if its results are masked");
        return std::array{UnusedLevels(call, i, element, {}),
                          ZerosResult(call, 3 + i, kCardlessF32, {})};
      }
      AcceptDtypeOf(call, name, smooth, "x1", x1);
      AcceptShape(call, name, smooth, gamma.sizes());
      const Tensor scales = call.Result(3 + i, kCardlessF32, RowSizesOf(y));
      return std::array{
          QuantizeRows(
              call, QuantizedResult(call, i, element, y.sizes()), scales,
              smooth ? Rescaled(call, y, {.times = smooth}) : y, element),
          scales};
    };
    const auto [y1, scale1] = branch(0, "smooth_scale1", smooth_scale1);
    const auto [y2, scale2] = branch(1, "smooth_scale2", smooth_scale2);
    return {y1, y2, call.Copy(call.Result(2, x1.dtype(), x1.sizes()), sum),
            scale1, scale2};
  }
};

struct QuantRmsNorm {
  static constexpr auto kOp = "atb::_npu_quant_rms_norm";
  static constexpr auto kSignature =
      "(Tensor self, Tensor gamma, Tensor beta, Tensor scale, Tensor offset, "
      "Tensor(a!) output, float eps=1e-05) -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor self, Tensor gamma, Tensor beta,
                   Tensor scale, Tensor offset, Tensor output, double eps) {
    AcceptDtypes(call, "self", self, kHalves);
    AcceptRanks(call, "self", self, 1, kVendorMaxRank);
    AcceptDtypeOf(call, "scale", scale, "self", self);
    AcceptDtypes(call, "offset", offset, kInt8s);
    AcceptDtypes(call, "output", output, kInt8s);
    AcceptShape(call, "output", output, self.sizes());
    const Tensor y =
        Normalized(call, AsFloat32(call, self), self.dtype(),
                   AcceptPerChannel(call, "gamma", gamma, self.size(-1)),
                   AcceptPerChannel(call, "beta", beta, self.size(-1)), eps);
    Quantize(call, output, elements::kInt8, y,
             {.over = AcceptPerChannel(call, "scale", scale, 1),
              .plus = AcceptPerChannel(call, "offset", offset, 1)});
  }
};

}  // namespace

CARDLESS_EXPORT(AddRmsNormQuant, AddRmsNormDynamicQuant, QuantRmsNorm);

}  // namespace cardless
