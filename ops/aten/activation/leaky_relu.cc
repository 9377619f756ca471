#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct LeakyRelu : Pointwise<1, Promote::kExact, kFloats> {
  static constexpr auto kOp = "aten::leaky_relu";
  static auto Apply(auto x, auto slope) { return Select(x > 0, x, x * slope); }
};

}  // namespace

CARDLESS_EXPORT(LeakyRelu);

}  // namespace cardless
