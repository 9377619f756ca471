#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleNearestExact1dBackward
    : NearestUpsamplingBackward<NearestExact, Scale> {
  static constexpr auto kOp = "aten::_upsample_nearest_exact1d_backward";
};

}  // namespace

CARDLESS_EXPORT(UpsampleNearestExact1dBackward);

}  // namespace cardless
