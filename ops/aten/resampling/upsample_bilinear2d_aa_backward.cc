#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleBilinear2dAaBackward
    : FilteredUpsamplingBackward<Antialiasing<Triangle>, Scale, Scale> {
  static constexpr auto kOp = "aten::_upsample_bilinear2d_aa_backward";
};

}  // namespace

CARDLESS_EXPORT(UpsampleBilinear2dAaBackward);

}  // namespace cardless
