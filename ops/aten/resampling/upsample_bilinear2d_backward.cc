#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleBilinear2dBackward
    : FilteredUpsamplingBackward<Interpolating<Triangle>, Scale, Scale> {
  static constexpr auto kOp = "aten::upsample_bilinear2d_backward";
};

}  // namespace

CARDLESS_EXPORT(UpsampleBilinear2dBackward);

}  // namespace cardless
