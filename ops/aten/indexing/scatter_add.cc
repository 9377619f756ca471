#include "core/plugin/export.h"
#include "ops/aten/indexing/accumulate.h"
#include "ops/aten/indexing/elements.h"

namespace cardless {
namespace {

struct ScatterAdd : ScatterAlong<Accumulate> {
  static constexpr auto kOp = "aten::scatter_add";
};

}  // namespace

CARDLESS_EXPORT(ScatterAdd);

}  // namespace cardless
