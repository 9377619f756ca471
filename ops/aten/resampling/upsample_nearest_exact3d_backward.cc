#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleNearestExact3dBackward
    : NearestUpsamplingBackward<NearestExact, Scale, Scale, Scale> {
  static constexpr auto kOp = "aten::_upsample_nearest_exact3d_backward";
};

}  // namespace

CARDLESS_EXPORT(UpsampleNearestExact3dBackward);

}  // namespace cardless
