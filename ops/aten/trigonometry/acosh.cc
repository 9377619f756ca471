#include "core/plugin/pointwise.h"
#include "ops/lib/math/hyperbolic.h"

namespace cardless {
namespace {

struct AcoshOp : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::acosh";
  static auto Apply(auto x) { return Acosh(x); }
};

}  // namespace

CARDLESS_EXPORT(AcoshOp);

}  // namespace cardless
