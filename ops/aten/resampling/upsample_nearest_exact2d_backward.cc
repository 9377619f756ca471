#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleNearestExact2dBackward
    : NearestUpsamplingBackward<NearestExact, Scale, Scale> {
  static constexpr auto kOp = "aten::_upsample_nearest_exact2d_backward";
};

}  // namespace

CARDLESS_EXPORT(UpsampleNearestExact2dBackward);

}  // namespace cardless
