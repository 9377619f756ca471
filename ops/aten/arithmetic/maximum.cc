#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Larger : Pointwise<2> {
  static constexpr auto kOp = "aten::maximum";
  static constexpr bool kOnlyMoves = true;
  static auto Apply(auto a, auto b) { return Maximum(a, b); }
};

}  // namespace

CARDLESS_EXPORT(Larger);

}  // namespace cardless
