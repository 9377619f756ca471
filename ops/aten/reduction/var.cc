#include "ops/aten/reduction/variance.h"

namespace cardless {
namespace {

struct Var : VariancePlan<Variance> {
  static constexpr auto kOp = "aten::var.correction";
};

struct VarMean : VarianceAndMeanPlan<Variance> {
  static constexpr auto kOp = "aten::var_mean.correction";
};

}  // namespace

CARDLESS_EXPORT(Var, VarMean);

}  // namespace cardless
