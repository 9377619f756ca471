#include "core/plugin/pointwise.h"
#include "ops/aten/arithmetic/alpha.h"

namespace cardless {
namespace {

struct Add : Pointwise<2> {
  static constexpr auto kOp = "aten::add.Tensor";
  static auto Apply(auto a, auto b, auto alpha) { return Fma(b, alpha, a); }

  static Tensor Plan(Call call, Tensor self, Tensor other, Value alpha) {
    CheckAlpha(call, self, other, alpha);
    return Map<Add>(call, {self, other, alpha}, call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(Add);

}  // namespace cardless
