#include "core/plugin/pointwise.h"
#include "ops/lib/math/hyperbolic.h"

namespace cardless {
namespace {

struct AtanhOp : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::atanh";
  static auto Apply(auto x) { return Atanh(x); }
};

}  // namespace

CARDLESS_EXPORT(AtanhOp);

}  // namespace cardless
