#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleBicubic2dBackward
    : FilteredUpsamplingBackward<Interpolating<Cubic>, Scale, Scale> {
  static constexpr auto kOp = "aten::upsample_bicubic2d_backward";
};

}  // namespace

CARDLESS_EXPORT(UpsampleBicubic2dBackward);

}  // namespace cardless
