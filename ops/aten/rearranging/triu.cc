#include "core/plugin/export.h"
#include "ops/aten/rearranging/triangle.h"

namespace cardless {
namespace {

struct Triu : Triangle</*kUpper=*/true> {
  static constexpr auto kOp = "aten::triu";
  static constexpr bool kOnlyMoves = true;
};

}  // namespace

CARDLESS_EXPORT(Triu);

}  // namespace cardless
