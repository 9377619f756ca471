#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleLinear1dBackward
    : FilteredUpsamplingBackward<Interpolating<Triangle>, Scale> {
  static constexpr auto kOp = "aten::upsample_linear1d_backward";
};

}  // namespace

CARDLESS_EXPORT(UpsampleLinear1dBackward);

}  // namespace cardless
