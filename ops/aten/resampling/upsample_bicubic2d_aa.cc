#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleBicubic2dAa
    : FilteredUpsampling<Antialiasing<CatmullRom>, Scale, Scale> {
  static constexpr auto kOp = "aten::_upsample_bicubic2d_aa";
};

}  // namespace

CARDLESS_EXPORT(UpsampleBicubic2dAa);

}  // namespace cardless
