#include "core/plugin/pointwise.h"
#include "ops/lib/math/hyperbolic.h"

namespace cardless {
namespace {

struct AsinhOp : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::asinh";
  static auto Apply(auto x) { return Asinh(x); }
};

}  // namespace

CARDLESS_EXPORT(AsinhOp);

}  // namespace cardless
