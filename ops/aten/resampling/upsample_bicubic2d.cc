#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleBicubic2d
    : FilteredUpsampling<Interpolating<Cubic>, Scale, Scale> {
  static constexpr auto kOp = "aten::upsample_bicubic2d";
};

}  // namespace

CARDLESS_EXPORT(UpsampleBicubic2d);

}  // namespace cardless
