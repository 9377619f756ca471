#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleNearestExact1d : NearestUpsampling<NearestExact, Scale> {
  static constexpr auto kOp = "aten::_upsample_nearest_exact1d";
};

}  // namespace

CARDLESS_EXPORT(UpsampleNearestExact1d);

}  // namespace cardless
