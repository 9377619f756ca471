#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Softplus : Pointwise<1, Promote::kExact, kFloats> {
  static constexpr auto kOp = "aten::softplus";
  static auto Apply(auto x, auto beta, auto threshold) {
    return Select(x * beta > threshold, x, Log1p(Exp(x * beta)) / beta);
  }
};

}  // namespace

CARDLESS_EXPORT(Softplus);

}  // namespace cardless
