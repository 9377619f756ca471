#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleTrilinear3d
    : FilteredUpsampling<Interpolating<Triangle>, Scale, Scale, Scale> {
  static constexpr auto kOp = "aten::upsample_trilinear3d";
};

}  // namespace

CARDLESS_EXPORT(UpsampleTrilinear3d);

}  // namespace cardless
