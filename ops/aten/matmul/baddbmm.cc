#include "ops/aten/matmul/gemm.h"

namespace cardless {
namespace {

struct Baddbmm : GemmPlan<3> {
  static constexpr auto kOp = "aten::baddbmm";
};

struct BaddbmmInDtype : GemmPlanInDtype<3> {
  static constexpr auto kOp = "aten::baddbmm.dtype";
};

}  // namespace

CARDLESS_EXPORT(Baddbmm, BaddbmmInDtype);

}  // namespace cardless
