#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Xlog1py : Pointwise<2, Promote::kFloat> {
  static constexpr auto kOp = "aten::special_xlog1py";
  static auto Apply(auto x, auto y) {
    return Select((x == 0) & (y == y), 0, x * Log1p(y));
  }
};

}  // namespace

CARDLESS_EXPORT(Xlog1py);

}  // namespace cardless
