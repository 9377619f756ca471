// RMS norm fused with static quantization.

#include <array>

#include "ops/ascend/quantization/arguments.h"
#include "ops/ascend/quantization/rms_norm.h"

namespace cardless {
namespace {

struct NormQuantArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, x);
  CARDLESS_ARGUMENT(Tensor, gamma);
  CARDLESS_ARGUMENT(Tensor, beta);
  CARDLESS_ARGUMENT(Tensor, scale);
  CARDLESS_ARGUMENT(Tensor, offset);
  CARDLESS_ARGUMENT(double, epsilon);
  CARDLESS_ARGUMENT(Code, dst_dtype);
};

// Returns the quantized norm, and the reciprocal of each row's RMS.
std::array<Tensor, 2> QuantizeNorm(Call call, const NormQuantArguments& in,
                                   bool divides) {
  AcceptDtypes(call, "x", in.x, kFloats);
  AcceptRanks(call, "x", in.x, 1, kCardlessMaxRank);
  AcceptDtypes(call, "scale", in.scale, kFloats);
  const ElementType element =
      AcceptElementType(call, "dst_dtype", in.dst_dtype,
                        {elements::kInt8, elements::kInt4, elements::kE4M3,
                         elements::kE5M2, elements::kHiFloat8});
  const auto channels = [&](const char* name, Tensor tensor) {
    return AcceptPerChannel(call, name, tensor, in.x.size(-1));
  };
  Affine affine = {.plus = channels("offset", in.offset)};
  (divides ? affine.over : affine.times) = channels("scale", in.scale);
  const auto [y, rstd] =
      Normalized(call, AsFloat32(call, in.x), channels("gamma", in.gamma),
                 channels("beta", in.beta), in.epsilon);
  return {Quantized(call, 0, element, y, affine), rstd};
}

struct RmsNormQuant {
  static constexpr auto kOp = "npu::npu_rms_norm_quant";
  static constexpr auto kSignature =
      "(Tensor x, Tensor gamma, Tensor beta, Tensor scale, Tensor offset, "
      "float epsilon=1e-06, *, int? dst_dtype=None) -> Tensor";
  static constexpr auto kSizes = "resized(x, -1, fixed(x.size(-1)))";

  using Arguments = NormQuantArguments;

  // The operator's page multiplies by `scale`, but its kernel divides.
  static Tensor Plan(Call call, const Arguments& in) {
    return QuantizeNorm(call, in, /*divides=*/true)[0];
  }
};

// The card returns an empty second result unless `x` requires a gradient. A
// plan cannot see that, so it is always given.
struct RmsNormQuantV2 {
  static constexpr auto kOp = "npu::npu_rms_norm_quant_v2";
  static constexpr auto kSignature =
      "(Tensor x, Tensor gamma, Tensor scale, *, Tensor? offset=None, Tensor? "
      "beta=None, float epsilon=1e-06, bool div_mode=True, int? "
      "dst_dtype=None) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "resized(x, -1, fixed(x.size(-1))), resized(x, -1, 1)";

  struct Arguments : NormQuantArguments {
    CARDLESS_ARGUMENT(bool, div_mode);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    return QuantizeNorm(call, in, in.div_mode);
  }
};

}  // namespace

CARDLESS_EXPORT(RmsNormQuant, RmsNormQuantV2);

}  // namespace cardless
