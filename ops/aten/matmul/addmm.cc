#include "ops/aten/matmul/gemm.h"

namespace cardless {
namespace {

struct Addmm : GemmPlan<2> {
  static constexpr auto kOp = "aten::addmm";
};

struct AddmmInDtype : GemmPlanInDtype<2> {
  static constexpr auto kOp = "aten::addmm.dtype";
};

}  // namespace

CARDLESS_EXPORT(Addmm, AddmmInDtype);

}  // namespace cardless
