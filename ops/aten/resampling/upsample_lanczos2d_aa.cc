#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleLanczos2dAa
    : FilteredUpsampling<Antialiasing<Lanczos>, Scale, Scale> {
  static constexpr auto kOp = "aten::_upsample_lanczos2d_aa";
};

}  // namespace

CARDLESS_EXPORT(UpsampleLanczos2dAa);

}  // namespace cardless
