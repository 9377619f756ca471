#include "ops/aten/reduction/plans.h"

namespace cardless {
namespace {

struct Sum : Accumulation<Summation<kAnyDtype>> {
  static constexpr auto kOp = "aten::sum.dim_IntList";
};

}  // namespace

CARDLESS_EXPORT(Sum);

}  // namespace cardless
