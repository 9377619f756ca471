#include "ops/aten/resampling/grid_sampling.h"

namespace cardless {
namespace {

struct GridSampler2d : GridSampling<2> {
  static constexpr auto kOp = "aten::grid_sampler_2d";
};

}  // namespace

CARDLESS_EXPORT(GridSampler2d);

}  // namespace cardless
