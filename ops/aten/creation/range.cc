#include "core/plugin/export.h"
#include "ops/aten/creation/progression.h"

namespace cardless {
namespace {

struct ClosedRange {
  static constexpr auto kOp = "aten::range.out";
  static Tensor Plan(Call call, Value start, Value end, Value step) {
    const Progression terms(call, start, end, step);
    return terms.First(IsFloat(call.Destination().dtype())
                           ? terms.Steps() + 1
                           : terms.CountWhole(/*includes_end=*/true));
  }
};

}  // namespace

CARDLESS_EXPORT(ClosedRange);

}  // namespace cardless
