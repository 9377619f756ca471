#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleNearestExact2d : NearestUpsampling<NearestExact, Scale, Scale> {
  static constexpr auto kOp = "aten::_upsample_nearest_exact2d";
};

}  // namespace

CARDLESS_EXPORT(UpsampleNearestExact2d);

}  // namespace cardless
