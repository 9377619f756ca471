#include <cstdint>

#include "core/plugin/export.h"
#include "core/plugin/invoke.h"
#include "ops/aten/indexing/elements.h"
#include "ops/lib/indexing/operands.h"
#include "ops/lib/indexing/selection.h"

namespace cardless {
namespace {

Tensor ValueForEach(Call call, Tensor self, Tensor index, Value value) {
  return Filled(call, self.dtype(), {}, value).Expand(index.sizes());
}

struct ScatterSource : ScatterAlong<Move<Direction::kToTable>> {
  static constexpr auto kOp = "aten::scatter.src";
  static constexpr bool kOnlyMoves = true;
};

struct ScatterValue {
  static constexpr auto kOp = "aten::scatter.value";
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, Tensor self, int64_t dim, Tensor index,
                     Value value) {
    return ScatterSource::Plan(call, self, dim, index,
                               ValueForEach(call, self, index, value));
  }
};

struct CombineSource {
  static constexpr auto kOp = "aten::scatter.reduce";
  static Tensor Plan(Call call, Tensor self, int64_t dim, Tensor index,
                     Tensor src, Text reduce) {
    if (reduce == "add")
      return Invoke(call, "aten::scatter_add", self, dim, index, src);
    call.Check(reduce == "multiply",
               "reduce argument must be either add or multiply");
    return Invoke(call, "aten::scatter_reduce.two", self, dim, index, src,
                  "prod");
  }
};

struct CombineValue {
  static constexpr auto kOp = "aten::scatter.value_reduce";
  static Tensor Plan(Call call, Tensor self, int64_t dim, Tensor index,
                     Value value, Text reduce) {
    return CombineSource::Plan(call, self, dim, index,
                               ValueForEach(call, self, index, value), reduce);
  }
};

}  // namespace

CARDLESS_EXPORT(ScatterSource, ScatterValue, CombineSource, CombineValue);

}  // namespace cardless
