#include "ops/aten/creation/triangle.h"

namespace cardless {
namespace {

struct TrilIndices : TriangleIndices</*kLower=*/true> {
  static constexpr auto kOp = "aten::tril_indices";
};

}  // namespace

CARDLESS_EXPORT(TrilIndices);

}  // namespace cardless
