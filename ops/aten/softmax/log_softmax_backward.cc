#include "ops/lib/softmax/softmax.h"

namespace cardless {
namespace {

struct Gradient {
  static auto Apply(auto grad, auto /*y*/) { return grad; }
};

struct LogSoftmaxBackward
    : SoftmaxBackwardPasses<LogSoftmaxBackward, Gradient> {
  static constexpr auto kOp = "aten::_log_softmax_backward_data";
  static auto Apply(auto grad, auto y, auto sum) { return grad - Exp(y) * sum; }
};

}  // namespace

CARDLESS_EXPORT(LogSoftmaxBackward);

}  // namespace cardless
