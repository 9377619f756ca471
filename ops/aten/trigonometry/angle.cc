#include <numbers>

#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Angle : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::angle";
  static auto Apply(auto x) {
    return Select(x < 0, std::numbers::pi, Select(x == x, 0, x));
  }
};

}  // namespace

CARDLESS_EXPORT(Angle);

}  // namespace cardless
