#include "ops/softmax/softmax.h"

namespace cardless {
namespace {

struct LogSumExp : SumOfExponentials {
  static auto Finish(auto sum) { return Log(sum); }
};

struct LogSoftmax : SoftmaxPasses<LogSoftmax, LogSumExp> {
  static constexpr auto kOp = "aten::_log_softmax";
  static auto Apply(auto x, auto max, auto log_sum) {
    return x - max - log_sum;
  }
};

}  // namespace

CARDLESS_EXPORT(LogSoftmax);

}  // namespace cardless
