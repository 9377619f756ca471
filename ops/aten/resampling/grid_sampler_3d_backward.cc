#include "ops/aten/resampling/grid_sampling.h"

namespace cardless {
namespace {

struct GridSampler3dBackward : GridSamplingBackward<3> {
  static constexpr auto kOp = "aten::grid_sampler_3d_backward";
};

}  // namespace

CARDLESS_EXPORT(GridSampler3dBackward);

}  // namespace cardless
