#include <numbers>

#include "core/plugin/pointwise.h"
#include "ops/lib/math/base_two.h"

namespace cardless {
namespace {

struct Logaddexp2 : OnFloats<2> {
  static constexpr auto kOp = "aten::logaddexp2";
  static auto Apply(auto a, auto b) {
    const auto smaller = Exp2(Select(a == b, 0, -Abs(a - b)));
    return Fma(Log1p(smaller), std::numbers::log2e, Max(a, b));
  }
};

}  // namespace

CARDLESS_EXPORT(Logaddexp2);

}  // namespace cardless
