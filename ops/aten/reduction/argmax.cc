#include "ops/aten/reduction/positions.h"

namespace cardless {
namespace {

struct Argmax : ArgExtremum</*kGreatest=*/true> {
  static constexpr auto kOp = "aten::argmax";
};

}  // namespace

CARDLESS_EXPORT(Argmax);

}  // namespace cardless
