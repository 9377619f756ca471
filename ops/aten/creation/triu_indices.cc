#include "ops/aten/creation/triangle.h"

namespace cardless {
namespace {

struct TriuIndices : TriangleIndices</*kLower=*/false> {
  static constexpr auto kOp = "aten::triu_indices";
};

}  // namespace

CARDLESS_EXPORT(TriuIndices);

}  // namespace cardless
