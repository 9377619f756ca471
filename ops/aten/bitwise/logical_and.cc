#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct LogicalAnd : Pointwise<2, Promote::kCompare> {
  static constexpr auto kOp = "aten::logical_and";
  static auto Apply(auto a, auto b) { return (a != 0) & (b != 0); }
};

}  // namespace

CARDLESS_EXPORT(LogicalAnd);

}  // namespace cardless
