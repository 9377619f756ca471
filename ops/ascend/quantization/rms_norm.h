// The RMS norm that several operators run before they quantize.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_RMS_NORM_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_RMS_NORM_H_

#include <array>

#include "ops/ascend/quantization/quantize.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Checks the two addends, and returns their sum in float32.
inline Tensor AcceptSum(Call call, Tensor x1, Tensor x2) {
  AcceptDtypes(call, "x1", x1, kFloats);
  AcceptRanks(call, "x1", x1, 1, kCardlessMaxRank);
  AcceptShape(call, "x2", x2, x1.sizes());
  return Rescaled(call, x1, {.plus = x2});
}

// Returns the RMS norm of the float32 tensor `x` and the reciprocal of each
// row's RMS, in float32.
inline std::array<Tensor, 2> Normalized(Call call, Tensor x, Tensor gamma,
                                        Tensor beta, double epsilon) {
  AcceptDtypes(call, "gamma", gamma, kFloats);
  AcceptDtypes(call, "beta", beta, kFloats);
  AcceptShape(call, "beta", beta, gamma.sizes());
  const auto [y, rstd] =
      Invoke<2>(call, "npu::npu_rms_norm", x, AsFloat32(call, gamma), epsilon);
  return {beta ? Rescale(call, y, y, {.plus = beta}) : y, rstd};
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_RMS_NORM_H_
