#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "ops/aten/random/gamma.h"

namespace cardless {
namespace {

struct SampleDirichlet : OnFloats<2> {
  static constexpr auto kOp = "aten::_sample_dirichlet";

  static auto Apply(auto gamma, auto sum, auto low, auto high) {
    return Min(high, Max(low, gamma / sum));
  }

  static Tensor Plan(Call call, Tensor self, Value /*generator*/) {
    const Dtype dtype = self.dtype();
    call.CheckDtype(kFloats, dtype);
    Shape sizes = self.sizes();
    const Tensor gammas =
        DrawGamma(call, call.Temporary(kCardlessF64, sizes), self);
    if (self.rank() > 0) sizes[-1] = 1;
    const Tensor sums = Reduce<Summation<kFloats>>(
        call, call.Temporary(kCardlessF64, sizes), kCardlessF64, {gammas});
    return Map<SampleDirichlet>(
        call,
        {gammas, sums, LeastNormal(dtype), 1 - LimitsOf(dtype).epsilon / 2},
        call.Result(0, dtype, self.sizes()));
  }
};

}  // namespace

CARDLESS_EXPORT(SampleDirichlet);

}  // namespace cardless
