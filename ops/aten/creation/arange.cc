#include "core/plugin/export.h"
#include "ops/aten/creation/progression.h"

namespace cardless {
namespace {

struct Arange {
  static constexpr auto kOp = "aten::arange.start_out";
  static Tensor Plan(Call call, Value start, Value end, Value step) {
    const Progression terms(call, start, end, step);
    const bool is_exact = call.Destination().dtype() == kCardlessI64;
    return terms.First(is_exact ? terms.CountWhole(/*includes_end=*/false)
                                : __builtin_ceil(terms.Steps()));
  }
};

}  // namespace

CARDLESS_EXPORT(Arange);

}  // namespace cardless
