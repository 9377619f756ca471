#include "ops/aten/scan/extremum.h"

namespace cardless {
namespace {

struct Cummin : RunningExtremum</*kGreatest=*/false> {
  static constexpr auto kOp = "aten::_cummin_helper";
};

}  // namespace

CARDLESS_EXPORT(Cummin);

}  // namespace cardless
