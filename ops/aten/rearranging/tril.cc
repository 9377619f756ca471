#include "core/plugin/export.h"
#include "ops/aten/rearranging/triangle.h"

namespace cardless {
namespace {

struct Tril : Triangle</*kUpper=*/false> {
  static constexpr auto kOp = "aten::tril";
  static constexpr bool kOnlyMoves = true;
};

}  // namespace

CARDLESS_EXPORT(Tril);

}  // namespace cardless
