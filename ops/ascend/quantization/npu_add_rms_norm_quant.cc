// RMS norm fused with quantization. The normalized values stay in float32 until
// they are quantized.

#include <array>
#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/arguments.h"
#include "ops/ascend/quantization/dynamic.h"
#include "ops/ascend/quantization/rms_norm.h"

namespace cardless {
namespace {

// Returns zeros for an output that the caller did not ask for.
Tensor UnusedOutput(Call call, int result, const ElementType& element,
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

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x1);
    CARDLESS_ARGUMENT(Tensor, x2);
    CARDLESS_ARGUMENT(Tensor, gamma);
    CARDLESS_ARGUMENT(Tensor, scales1);
    CARDLESS_ARGUMENT(Tensor, zero_points1);
    CARDLESS_ARGUMENT(Tensor, beta);
    CARDLESS_ARGUMENT(Tensor, scales2);
    CARDLESS_ARGUMENT(Tensor, zero_points2);
    CARDLESS_ARGUMENT(int64_t, axis);
    CARDLESS_ARGUMENT(double, epsilon);
    CARDLESS_ARGUMENT(bool, div_mode);
    CARDLESS_ARGUMENT(std::optional<int64_t>, dst_type);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    NotImplementedIf(call,
                     call.WrapDim(in.axis, in.x1.rank()) < in.x1.rank() - 1,
                     "an `axis` other than the last");
    const ElementType element =
        AcceptElementType(call, "dst_type", in.dst_type,
                          {elements::kInt8, elements::kE4M3, elements::kE5M2,
                           elements::kHiFloat8});
    if (in.zero_points2)
      Require(call, "scales2", in.scales2, "with `zero_points2`");
    const Tensor sum = AcceptSum(call, in.x1, in.x2);
    const Tensor y = Normalized(call, sum, in.gamma, in.beta, in.epsilon)[0];
    const auto accept = [&](const char* name, Tensor tensor, DtypeSet dtypes) {
      AcceptDtypes(call, name, tensor, dtypes);
      if (tensor && tensor.sizes() != Shape{1})
        AcceptShape(call, name, tensor, in.gamma.sizes());
      return tensor;
    };
    const auto branch = [&](int result, Tensor scales, Tensor zero_points) {
      if (!scales) return UnusedOutput(call, result, element, y.sizes());
      Affine affine = {.plus =
                           accept(result == 0 ? "zero_points1" : "zero_points2",
                                  zero_points, kNumbers)};
      (in.div_mode ? affine.over : affine.times) =
          accept(result == 0 ? "scales1" : "scales2", scales, kFloats);
      return Quantized(call, result, element, y, affine);
    };
    return {branch(0, in.scales1, in.zero_points1),
            branch(1, in.scales2, in.zero_points2),
            call.Copy(call.Result(2, in.x1.dtype(), in.x1.sizes()), sum)};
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
      "quantized = resized(x1, -1, fixed(x1.size(-1)))\n"
      "quantized, quantized, x1, x1.shape[:-1], x1.shape[:-1]";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x1);
    CARDLESS_ARGUMENT(Tensor, x2);
    CARDLESS_ARGUMENT(Tensor, gamma);
    CARDLESS_ARGUMENT(Tensor, smooth_scale1);
    CARDLESS_ARGUMENT(Tensor, smooth_scale2);
    CARDLESS_ARGUMENT(Tensor, beta);
    CARDLESS_ARGUMENT(double, epsilon);
    CARDLESS_ARGUMENT(Shape, output_mask);
    CARDLESS_ARGUMENT(std::optional<int64_t>, y_dtype);
  };

  static std::array<Tensor, 5> Plan(Call call, const Arguments& in) {
    Shape mask = in.output_mask;
    const ElementType element =
        AcceptElementType(call, "y_dtype", in.y_dtype,
                          {elements::kInt8, elements::kInt4, elements::kE4M3,
                           elements::kE5M2, elements::kHiFloat8});
    if (mask.size() == 0) mask = {1, in.smooth_scale1 && in.smooth_scale2};
    call.Check(mask.size() == 2 && mask != Shape{0, 0},
               "`output_mask` needs two flags, of which one is True");
    const Tensor sum = AcceptSum(call, in.x1, in.x2);
    AcceptShape(call, "gamma", in.gamma, {in.x1.size(-1)});
    const Tensor y = Normalized(call, sum, in.gamma, in.beta, in.epsilon)[0];
    const auto branch = [&](int i, const char* name, Tensor smooth) {
      if (mask[i] == 0) {
        AcceptOnlyNone(call, name, smooth, "if its results are masked");
        return std::array{UnusedOutput(call, i, element, {}),
                          ZerosResult(call, 3 + i, kCardlessF32, {})};
      }
      AcceptShape(call, name, smooth, in.gamma.sizes());
      const Tensor scales = call.Result(3 + i, kCardlessF32, RowSizesOf(y));
      return std::array{
          QuantizeRows(
              call, QuantizedResult(call, i, element, y.sizes()), scales,
              smooth ? Rescaled(call, y, {.times = smooth}) : y, element),
          scales};
    };
    const auto [y1, scale1] = branch(0, "smooth_scale1", in.smooth_scale1);
    const auto [y2, scale2] = branch(1, "smooth_scale2", in.smooth_scale2);
    return {y1, y2,
            call.Copy(call.Result(2, in.x1.dtype(), in.x1.sizes()), sum),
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
    AcceptDtypes(call, "self", self, kFloats);
    AcceptRanks(call, "self", self, 1, kCardlessMaxRank);
    AcceptDtypes(call, "output", output, kInt8s);
    AcceptShape(call, "output", output, self.sizes());
    const Tensor y =
        Normalized(call, AsFloat32(call, self),
                   AcceptPerChannel(call, "gamma", gamma, self.size(-1)),
                   AcceptPerChannel(call, "beta", beta, self.size(-1)), eps)[0];
    Quantize(call, output, elements::kInt8, y,
             {.over = AcceptPerChannel(call, "scale", scale, 1),
              .plus = AcceptPerChannel(call, "offset", offset, 1)});
  }
};

}  // namespace

CARDLESS_EXPORT(AddRmsNormQuant, AddRmsNormDynamicQuant, QuantRmsNorm);

}  // namespace cardless
