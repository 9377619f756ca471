#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleBilinear2d
    : FilteredUpsampling<Interpolating<Triangle>, Scale, Scale> {
  static constexpr auto kOp = "aten::upsample_bilinear2d";
};

}  // namespace

CARDLESS_EXPORT(UpsampleBilinear2d);

}  // namespace cardless
