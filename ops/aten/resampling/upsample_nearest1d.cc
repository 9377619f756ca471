#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleNearest1d : NearestUpsampling<Nearest, Scale> {
  static constexpr auto kOp = "aten::upsample_nearest1d";
};

}  // namespace

CARDLESS_EXPORT(UpsampleNearest1d);

}  // namespace cardless
