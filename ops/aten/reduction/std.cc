#include "ops/aten/reduction/spread.h"

namespace cardless {
namespace {

struct Std : Spread<Deviation> {
  static constexpr auto kOp = "aten::std.correction";
};

struct StdMean : SpreadWithMean<Deviation> {
  static constexpr auto kOp = "aten::std_mean.correction";
};

}  // namespace

CARDLESS_EXPORT(Std, StdMean);

}  // namespace cardless
