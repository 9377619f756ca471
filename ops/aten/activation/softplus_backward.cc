#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct SoftplusBackward : OnFloats<2> {
  static constexpr auto kOp = "aten::softplus_backward";
  static auto Apply(auto grad, auto x, auto beta, auto threshold) {
    return Select(x * beta > threshold, grad, grad * Sigmoid(x * beta));
  }
};

}  // namespace

CARDLESS_EXPORT(SoftplusBackward);

}  // namespace cardless
