#include <cstdint>

#include "core/plugin/export.h"
#include "ops/aten/creation/spacing.h"

namespace cardless {
namespace {

struct Linspace {
  static constexpr auto kOp = "aten::linspace.out";
  static Tensor Plan(Call call, Value start, Value end, int64_t steps) {
    return TabulateSpaced(call, start, end, steps, [](double x) { return x; });
  }
};

}  // namespace

CARDLESS_EXPORT(Linspace);

}  // namespace cardless
