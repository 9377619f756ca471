#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Hardswish : Pointwise<1, Promote::kExact, kFloats> {
  static constexpr auto kOp = "aten::hardswish";
  static auto Apply(auto x) { return x * Min(6, Max(0, x + 3)) / 6; }
};

}  // namespace

CARDLESS_EXPORT(Hardswish);

}  // namespace cardless
