#include "ops/aten/reduction/positions.h"

namespace cardless {
namespace {

struct Argmin : ArgExtremum</*kGreatest=*/false> {
  static constexpr auto kOp = "aten::argmin";
};

}  // namespace

CARDLESS_EXPORT(Argmin);

}  // namespace cardless
