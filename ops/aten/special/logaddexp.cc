#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Logaddexp : OnFloats<2> {
  static constexpr auto kOp = "aten::logaddexp";
  // Subtracting equal infinities would give NaN.
  static auto Apply(auto a, auto b) {
    return Max(a, b) + Log1p(Exp(Select(a == b, 0, -Abs(a - b))));
  }
};

}  // namespace

CARDLESS_EXPORT(Logaddexp);

}  // namespace cardless
