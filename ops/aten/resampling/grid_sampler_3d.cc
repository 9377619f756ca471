#include "ops/aten/resampling/grid_sampling.h"

namespace cardless {
namespace {

struct GridSampler3d : GridSampling<3> {
  static constexpr auto kOp = "aten::grid_sampler_3d";
};

}  // namespace

CARDLESS_EXPORT(GridSampler3d);

}  // namespace cardless
