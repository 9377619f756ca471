#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleNearest3dBackward
    : NearestUpsamplingBackward<Nearest, Scale, Scale, Scale> {
  static constexpr auto kOp = "aten::upsample_nearest3d_backward";
};

}  // namespace

CARDLESS_EXPORT(UpsampleNearest3dBackward);

}  // namespace cardless
