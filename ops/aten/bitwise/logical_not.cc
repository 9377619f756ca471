#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct LogicalNot : Pointwise<1, Promote::kCompare> {
  static constexpr auto kOp = "aten::logical_not";
  static auto Apply(auto x) { return x == 0; }
};

}  // namespace

CARDLESS_EXPORT(LogicalNot);

}  // namespace cardless
