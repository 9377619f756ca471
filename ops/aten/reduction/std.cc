#include "ops/aten/reduction/variance.h"

namespace cardless {
namespace {

struct Std : VariancePlan<StandardDeviation> {
  static constexpr auto kOp = "aten::std.correction";
};

struct StdMean : VarianceAndMeanPlan<StandardDeviation> {
  static constexpr auto kOp = "aten::std_mean.correction";
};

}  // namespace

CARDLESS_EXPORT(Std, StdMean);

}  // namespace cardless
