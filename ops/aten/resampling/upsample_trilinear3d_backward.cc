#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleTrilinear3dBackward
    : FilteredUpsamplingBackward<Interpolating<Triangle>, Scale, Scale, Scale> {
  static constexpr auto kOp = "aten::upsample_trilinear3d_backward";
};

}  // namespace

CARDLESS_EXPORT(UpsampleTrilinear3dBackward);

}  // namespace cardless
