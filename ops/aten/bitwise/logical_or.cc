#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct LogicalOr : Pointwise<2, Promote::kCompare> {
  static constexpr auto kOp = "aten::logical_or";
  static constexpr bool kIsLogicalOr = true;
  static auto Apply(auto a, auto b) { return (a != 0) | (b != 0); }
};

}  // namespace

CARDLESS_EXPORT(LogicalOr);

}  // namespace cardless
