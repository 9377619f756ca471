#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleNearest1dBackward : NearestUpsamplingBackward<Nearest, Scale> {
  static constexpr auto kOp = "aten::upsample_nearest1d_backward";
};

}  // namespace

CARDLESS_EXPORT(UpsampleNearest1dBackward);

}  // namespace cardless
