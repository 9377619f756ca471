#include "ops/aten/resampling/grid_sampling.h"

namespace cardless {
namespace {

struct GridSampler2dBackward : GridSamplingBackward<2> {
  static constexpr auto kOp = "aten::grid_sampler_2d_backward";
};

}  // namespace

CARDLESS_EXPORT(GridSampler2dBackward);

}  // namespace cardless
