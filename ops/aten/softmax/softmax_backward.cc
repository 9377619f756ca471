#include "ops/lib/softmax/softmax.h"

namespace cardless {
namespace {

struct SoftmaxBackward : SoftmaxBackwardPasses<SoftmaxBackward, Product> {
  static constexpr auto kOp = "aten::_softmax_backward_data";
  static auto Apply(auto grad, auto y, auto sum) { return y * (grad - sum); }
};

}  // namespace

CARDLESS_EXPORT(SoftmaxBackward);

}  // namespace cardless
