#include "ops/aten/resampling/upsampling.h"

namespace cardless {
namespace {

struct UpsampleLinear1d : FilteredUpsampling<Interpolating<Triangle>, Scale> {
  static constexpr auto kOp = "aten::upsample_linear1d";
};

}  // namespace

CARDLESS_EXPORT(UpsampleLinear1d);

}  // namespace cardless
