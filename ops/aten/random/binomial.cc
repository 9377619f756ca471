#include "core/plugin/kernel.h"
#include "ops/aten/random/counts.h"
#include "ops/aten/random/rejection.h"

namespace cardless {
namespace {

double SampleBinomial(ElementStream& stream, double trials, double p) {
  if (trials <= 0 || p <= 0) return 0;
  if (p >= 1) return trials;
  if (!__builtin_isfinite(trials * p)) return trials * p;
  if (p > 0.5) return trials - SampleBinomial(stream, trials, 1 - p);

  const double n = __builtin_floor(trials);
  const double odds = p / (1 - p);
  if (n * p < kLargeMean) {
    return SearchFromZero(stream, __builtin_exp(n * __builtin_log1p(-p)),
                          [=](double k) { return (n + 1 - k) / k * odds; });
  }
  const double deviation = __builtin_sqrt(n * p * (1 - p));
  const double b = 1.15 + 2.53 * deviation;
  const Hat hat = {.a = 0.0248 * b + 0.01 * p - 0.0873,
                   .b = b,
                   .center = n * p + 0.5,
                   .height = (2.83 + 5.1 / b) * deviation,
                   .squeeze = 0.92 - 4.2 / b};
  // This hat function is relative to the probability of the mode.
  const double mode = __builtin_floor((n + 1) * p);
  return hat.Sample(stream, n, [=](double k) {
    return (LogFactorial(mode) - LogFactorial(k)) +
           (LogFactorial(n - mode) - LogFactorial(n - k)) +
           (k - mode) * __builtin_log(odds);
  });
}

struct Binomial {
  static constexpr auto kOp = "aten::binomial";
  static Tensor Plan(Call call, Tensor count, Tensor prob,
                     Value /*generator*/) {
    for (const Dtype dtype : {count.dtype(), prob.dtype()}) {
      if (IsFloat(dtype)) continue;
      call.Fail(kCardlessValueError,
                "binomial only supports floating-point dtypes for count and "
                "prob, got: ",
                dtype);
    }
    call.CheckSameDtype(count, prob);
    const Tensor result =
        call.Result(0, count.dtype(), BroadcastShape(count, prob));
    return SampleEach(call, result, SampleBinomial, count, prob);
  }
};

}  // namespace

CARDLESS_EXPORT(Binomial);

}  // namespace cardless
