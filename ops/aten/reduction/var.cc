#include "ops/aten/reduction/spread.h"

namespace cardless {
namespace {

struct Var : Spread<Variance> {
  static constexpr auto kOp = "aten::var.correction";
};

struct VarMean : SpreadWithMean<Variance> {
  static constexpr auto kOp = "aten::var_mean.correction";
};

}  // namespace

CARDLESS_EXPORT(Var, VarMean);

}  // namespace cardless
