#include "core/plugin/kernel.h"
#include "ops/aten/random/counts.h"
#include "ops/aten/random/rejection.h"
#include "ops/lib/common/interval.h"

namespace cardless {
namespace {

double SamplePoisson(ElementStream& stream, double rate) {
  if (!__builtin_isfinite(rate)) return rate;
  if (rate < kLargeMean) {
    return SearchFromZero(stream, __builtin_exp(-rate),
                          [rate](double k) { return rate / k; });
  }
  const double b = 0.931 + 2.53 * __builtin_sqrt(rate);
  const Hat hat = {.a = 0.02483 * b - 0.059,
                   .b = b,
                   .center = rate + 0.43,
                   .height = 1.1239 + 1.1328 / (b - 3.4),
                   .squeeze = 0.9277 - 3.6224 / (b - 2)};
  return hat.Sample(stream, __builtin_inf(), [rate](double k) {
    return k * __builtin_log(rate) - rate - LogFactorial(k);
  });
}

struct Poisson {
  static constexpr auto kOp = "aten::poisson";
  static Tensor Plan(Call call, Tensor rate, Value /*generator*/) {
    call.CheckDtype(kFloats, rate.dtype());
    CheckInterval(call, rate, 0, __builtin_inff(),
                  "invalid Poisson rate, expected rate to be non-negative");
    return SampleEach(call, call.Result(0, rate.dtype(), rate.sizes()),
                      SamplePoisson, rate);
  }
};

}  // namespace

CARDLESS_EXPORT(Poisson);

}  // namespace cardless
