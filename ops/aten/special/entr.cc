#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Entr : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::special_entr";
  static auto Apply(auto x) {
    return Select(x < 0, Lowest<decltype(x)>(), Select(x == 0, 0, -x * Log(x)));
  }
};

}  // namespace

CARDLESS_EXPORT(Entr);

}  // namespace cardless
