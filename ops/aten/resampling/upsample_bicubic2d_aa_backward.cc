#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleBicubic2dAaBackward
    : FilteredUpsamplingBackward<Antialiasing<CatmullRom>, Scale, Scale> {
  static constexpr auto kOp = "aten::_upsample_bicubic2d_aa_backward";
};

}  // namespace

CARDLESS_EXPORT(UpsampleBicubic2dAaBackward);

}  // namespace cardless
