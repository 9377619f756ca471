#include "core/plugin/pointwise.h"

namespace cardless {

struct Swish : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "my_ops::swish";
  static constexpr auto kSignature = "(Tensor self, float beta=1.0) -> Tensor";
  static auto Apply(auto x, auto beta) { return x * Sigmoid(beta * x); }
};
CARDLESS_EXPORT(Swish);

}  // namespace cardless
