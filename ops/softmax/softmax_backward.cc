#include "ops/softmax/softmax.h"

namespace cardless {
namespace {

struct WeightedGradient : Summation<kFloats> {
  static auto Lift(auto grad, auto y) { return grad * y; }
};

struct SoftmaxBackward
    : SoftmaxBackwardPasses<SoftmaxBackward, WeightedGradient> {
  static constexpr auto kOp = "aten::_softmax_backward_data";
  static auto Apply(auto grad, auto y, auto sum) { return y * (grad - sum); }
};

}  // namespace

CARDLESS_EXPORT(SoftmaxBackward);

}  // namespace cardless
