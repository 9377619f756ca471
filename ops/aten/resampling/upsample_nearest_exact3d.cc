#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleNearestExact3d
    : NearestUpsampling<NearestExact, Scale, Scale, Scale> {
  static constexpr auto kOp = "aten::_upsample_nearest_exact3d";
};

}  // namespace

CARDLESS_EXPORT(UpsampleNearestExact3d);

}  // namespace cardless
