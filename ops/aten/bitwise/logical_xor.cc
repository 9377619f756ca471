#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct LogicalXor : Pointwise<2, Promote::kCompare> {
  static constexpr auto kOp = "aten::logical_xor";
  static auto Apply(auto a, auto b) { return (a != 0) ^ (b != 0); }
};

}  // namespace

CARDLESS_EXPORT(LogicalXor);

}  // namespace cardless
