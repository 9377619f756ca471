#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleNearest3d : NearestUpsampling<Nearest, Scale, Scale, Scale> {
  static constexpr auto kOp = "aten::upsample_nearest3d";
};

}  // namespace

CARDLESS_EXPORT(UpsampleNearest3d);

}  // namespace cardless
