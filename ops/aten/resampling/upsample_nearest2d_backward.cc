#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleNearest2dBackward
    : NearestUpsamplingBackward<Nearest, Scale, Scale> {
  static constexpr auto kOp = "aten::upsample_nearest2d_backward";
};

}  // namespace

CARDLESS_EXPORT(UpsampleNearest2dBackward);

}  // namespace cardless
