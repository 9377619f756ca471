#include <cstdint>

#include "core/plugin/export.h"
#include "ops/aten/creation/spacing.h"

namespace cardless {
namespace {

struct Logspace {
  static constexpr auto kOp = "aten::logspace.out";
  static Tensor Plan(Call call, Value start, Value end, int64_t steps,
                     double base) {
    return TabulateSpaced(call, start, end, steps,
                          [base](double x) { return __builtin_pow(base, x); });
  }
};

}  // namespace

CARDLESS_EXPORT(Logspace);

}  // namespace cardless
