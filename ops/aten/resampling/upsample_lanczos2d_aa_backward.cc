#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleLanczos2dAaBackward
    : FilteredUpsamplingBackward<Antialiasing<Lanczos>, Scale, Scale> {
  static constexpr auto kOp = "aten::_upsample_lanczos2d_aa_backward";
};

}  // namespace

CARDLESS_EXPORT(UpsampleLanczos2dAaBackward);

}  // namespace cardless
