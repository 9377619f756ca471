#include "core/plugin/pointwise.h"
#include "ops/lib/math/hyperbolic.h"

namespace cardless {
namespace {

struct SinhOp : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::sinh";
  static auto Apply(auto x) { return Sinh(x); }
};

}  // namespace

CARDLESS_EXPORT(SinhOp);

}  // namespace cardless
