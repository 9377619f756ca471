#include "ops/aten/scan/extremum.h"

namespace cardless {
namespace {

struct Cummax : RunningExtremum</*kGreatest=*/true> {
  static constexpr auto kOp = "aten::_cummax_helper";
};

}  // namespace

CARDLESS_EXPORT(Cummax);

}  // namespace cardless
