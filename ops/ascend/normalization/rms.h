// The parts of RMS norm that the vendor's normalization operators share.

#ifndef CARDLESS_OPS_ASCEND_NORMALIZATION_RMS_H_
#define CARDLESS_OPS_ASCEND_NORMALIZATION_RMS_H_

#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "ops/lib/common/refusals.h"
#include "ops/lib/normalization/trailing.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Checks the input, which is called `name`, against `gamma`. Returns the
// trailing dimensions that `gamma` covers.
inline Trailing NormalizedDims(Call call, const char* name, Tensor input,
                               Tensor gamma) {
  AcceptDtypes(call, name, input, kFloats);
  AcceptRanks(call, name, input, 1, kCardlessMaxRank);
  AcceptDtypes(call, "gamma", gamma, kFloats);
  AcceptRanks(call, "gamma", gamma, 1, input.rank());
  AcceptShape(call, "gamma", gamma,
              input.sizes().From(input.rank() - gamma.rank()));
  return {call, input, gamma.sizes()};
}

struct InverseRootMeanSquare : Summation<kFloats> {
  static auto Lift(auto x) { return x * x; }
  static auto Finish(auto sum, auto count, auto eps) {
    return 1 / Sqrt(sum / count + eps);
  }
};

struct TimesGain : OnFloats<3> {
  static auto Apply(auto x, auto rstd, auto gamma) { return x * rstd * gamma; }
};

// Writes the normalized `x` to `y`, which may be `x` itself. Returns the
// reciprocal root mean square.
template <typename Scaling = TimesGain>
Tensor RmsNormalize(Call call, Tensor y, Tensor x, Tensor gamma, double eps) {
  const Dtype type = LaneType(x.dtype());
  const Tensor rstd = Reduce<InverseRootMeanSquare>(
      call, call.Temporary(type, Trailing(call, x, gamma.sizes()).RowSizes()),
      type, {x}, gamma.numel(), eps);
  Map<Scaling>(call, {x, rstd, gamma}, y);
  return rstd;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_NORMALIZATION_RMS_H_
