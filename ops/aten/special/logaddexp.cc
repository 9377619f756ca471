#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Logaddexp : OnFloats<2> {
  static constexpr auto kOp = "aten::logaddexp";
  // Equal infinities have no difference.
  static auto Apply(auto a, auto b) {
    return Max(a, b) + Log1p(Exp(Select(a == b, 0, -Abs(a - b))));
  }
};

}  // namespace

CARDLESS_EXPORT(Logaddexp);

}  // namespace cardless
