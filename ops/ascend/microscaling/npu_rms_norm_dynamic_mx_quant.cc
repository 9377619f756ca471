// RMS norm fused with MX quantization. The card returns an empty `rstd` unless
// the input requires a gradient. A plan cannot see that, so it is always given.

#include <array>
#include <cstdint>

#include "ops/ascend/quantization/blocks.h"
#include "ops/ascend/quantization/rms_norm.h"

namespace cardless {
namespace {

struct MxNormArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, gamma);
  CARDLESS_ARGUMENT(Tensor, beta);
  CARDLESS_ARGUMENT(double, epsilon);
  CARDLESS_ARGUMENT(int64_t, scale_alg);
  CARDLESS_ARGUMENT(Text, round_mode);
  CARDLESS_ARGUMENT(int64_t, dst_type);
};

// Returns the codes, their scales and `rstd`. The card rounds the norm of the
// float32 tensor `x` to `dtype` before it quantizes.
std::array<Tensor, 3> NormalizedToMx(Call call, const MxNormArguments& in,
                                     Tensor x, Dtype dtype, int scale_result) {
  AcceptShape(call, "gamma", in.gamma, {x.size(-1)});
  const MxQuantizer quantizer(
      call, MxQuantizer::AcceptEncoder(call, in.dst_type, in.round_mode),
      in.scale_alg);
  const auto [norm, rstd] = Normalized(call, x, in.gamma, in.beta, in.epsilon);
  const auto [y, scales] =
      quantizer.Quantize(call.Cast(norm, dtype), scale_result);
  return {y, scales, rstd};
}

struct RmsNormDynamicMxQuant {
  static constexpr auto kOp = "npu::npu_rms_norm_dynamic_mx_quant";
  static constexpr auto kSignature =
      "(Tensor x, Tensor gamma, *, Tensor? beta=None, float epsilon=1e-06, int "
      "scale_alg=0, str round_mode=\"rint\", int dst_type=296) -> (Tensor, "
      "Tensor, Tensor)";
  static constexpr auto kSizes =
      "scales = [*resized(x, -1, (x.size(-1) + 63) // 64), 2]\n"
      "resized(x, -1, fixed(x.size(-1))), scales, resized(x, -1, 1)";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : MxNormArguments {
    CARDLESS_ARGUMENT(Tensor, x);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    AcceptDtypes(call, "x", in.x, kFloats);
    AcceptRanks(call, "x", in.x, 1, kCardlessMaxRank - 2);
    return NormalizedToMx(call, in, AsFloat32(call, in.x), in.x.dtype(), 1);
  }
};

struct AddRmsNormDynamicMxQuant {
  static constexpr auto kOp = "npu::npu_add_rms_norm_dynamic_mx_quant";
  static constexpr auto kSignature =
      "(Tensor x1, Tensor x2, Tensor gamma, *, Tensor? beta=None, float "
      "epsilon=1e-06, int scale_alg=0, str round_mode=\"rint\", int "
      "dst_type=296) -> (Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "scales = [*resized(x1, -1, (x1.size(-1) + 63) // 64), 2]\n"
      "resized(x1, -1, fixed(x1.size(-1))), x1, scales, resized(x1, -1, 1)";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : MxNormArguments {
    CARDLESS_ARGUMENT(Tensor, x1);
    CARDLESS_ARGUMENT(Tensor, x2);
  };

  static std::array<Tensor, 4> Plan(Call call, const Arguments& in) {
    AcceptRanks(call, "x1", in.x1, 1, kCardlessMaxRank - 2);
    const Tensor sum = AcceptSum(call, in.x1, in.x2);
    const auto [y, scales, rstd] =
        NormalizedToMx(call, in, sum, in.x1.dtype(), 2);
    return {y, call.Cast(sum, in.x1.dtype()), scales, rstd};
  }
};

}  // namespace

CARDLESS_EXPORT(RmsNormDynamicMxQuant, AddRmsNormDynamicMxQuant);

}  // namespace cardless
