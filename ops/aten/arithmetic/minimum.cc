#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Smaller : Pointwise<2> {
  static constexpr auto kOp = "aten::minimum";
  static constexpr bool kOnlyMoves = true;
  static auto Apply(auto a, auto b) { return Minimum(a, b); }
};

}  // namespace

CARDLESS_EXPORT(Smaller);

}  // namespace cardless
