#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleNearest2d : NearestUpsampling<Nearest, Scale, Scale> {
  static constexpr auto kOp = "aten::upsample_nearest2d";
};

}  // namespace

CARDLESS_EXPORT(UpsampleNearest2d);

}  // namespace cardless
