#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Xlogy : Pointwise<2, Promote::kFloat> {
  static constexpr auto kOp = "aten::xlogy.Tensor";
  static auto Apply(auto x, auto y) {
    return Select((x == 0) & (y == y), 0, x * Log(y));
  }
};

}  // namespace

CARDLESS_EXPORT(Xlogy);

}  // namespace cardless
