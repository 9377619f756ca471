#include "core/plugin/pointwise.h"
#include "ops/lib/math/hyperbolic.h"

namespace cardless {
namespace {

struct CoshOp : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::cosh";
  static auto Apply(auto x) { return Cosh(x); }
};

}  // namespace

CARDLESS_EXPORT(CoshOp);

}  // namespace cardless
