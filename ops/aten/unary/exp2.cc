#include "core/plugin/pointwise.h"
#include "ops/lib/math/base_two.h"

namespace cardless {
namespace {

struct Exp2Op : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::exp2";
  static auto Apply(auto x) { return Exp2(x); }
};

}  // namespace

CARDLESS_EXPORT(Exp2Op);

}  // namespace cardless
