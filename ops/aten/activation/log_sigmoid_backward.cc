#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct LogSigmoidBackward : OnFloats<2> {
  static constexpr auto kOp = "aten::log_sigmoid_backward";
  static auto Apply(auto grad, auto x) { return grad * Sigmoid(-x); }

  // The saved buffer is not read, because it is a function of `self`.
  static Tensor Plan(Call call, Tensor grad, Tensor self, Tensor /*buffer*/) {
    return Map<LogSigmoidBackward>(call, {grad, self}, call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(LogSigmoidBackward);

}  // namespace cardless
