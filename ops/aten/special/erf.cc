#include "core/plugin/pointwise.h"
#include "ops/lib/math/error_function.h"

namespace cardless {
namespace {

struct ErfOp : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::erf";
  static auto Apply(auto x) { return Erf(x); }
};

}  // namespace

CARDLESS_EXPORT(ErfOp);

}  // namespace cardless
