// The parts of RMS norm that the vendor's normalization operators share.

#ifndef CARDLESS_OPS_ASCEND_NORMALIZATION_RMS_H_
#define CARDLESS_OPS_ASCEND_NORMALIZATION_RMS_H_

#include <cstdint>

#include "core/plugin/rows.h"
#include "ops/lib/common/refusals.h"
#include "ops/lib/normalization/standardize.h"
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

struct Square {
  static auto Apply(auto x) { return x * x; }
};

struct TimesGain {
  static auto Apply(auto x, auto rstd, auto gamma) { return x * rstd * gamma; }
};

// Adds to `rows` the passes that give the reciprocal root mean square of `x`,
// whose rows have `length` elements. It is also written to `rstd`.
template <typename Term = Square>
Rows::Term InverseRms(Rows& rows, Rows::Term x, int64_t length, double eps,
                      Tensor rstd) {
  return rows.Map<InverseRootOfMean>({rows.Sum<Term>({x}), length, eps}, rstd);
}

// Writes the normalized `x` to `y`, which may be `x` itself. Returns the
// reciprocal root mean square.
template <typename Scaling = TimesGain>
Tensor RmsNormalize(Call call, Tensor y, Tensor x, Tensor gamma, double eps) {
  const Shape sizes = Trailing(call, x, gamma.sizes()).RowSizes();
  const Tensor rstd = call.Temporary(LaneType(x.dtype()), sizes);
  Rows rows(call, x, sizes);
  rows.Map<Scaling>({x, InverseRms(rows, x, gamma.numel(), eps, rstd), gamma},
                    y);
  rows.Launch();
  return rstd;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_NORMALIZATION_RMS_H_
