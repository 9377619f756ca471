#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleBilinear2dAa
    : FilteredUpsampling<Antialiasing<Triangle>, Scale, Scale> {
  static constexpr auto kOp = "aten::_upsample_bilinear2d_aa";
};

}  // namespace

CARDLESS_EXPORT(UpsampleBilinear2dAa);

}  // namespace cardless
