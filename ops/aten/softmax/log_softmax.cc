#include "ops/lib/softmax/softmax.h"

namespace cardless {
namespace {

struct LogSumExp : SumOfExponentials {
  static auto Finish(auto sum) { return Log(sum); }
};

struct LogSoftmax : OnFloats<3> {
  static constexpr auto kOp = "aten::_log_softmax";
  static auto Apply(auto x, auto max, auto log_sum) {
    return x - max - log_sum;
  }

  static Tensor Plan(Call call, Tensor self, int64_t dim, bool half_to_float) {
    const Tensor result = SoftmaxResult(call, self, half_to_float);
    const Tensor max = RowMaxima(call, self, dim);
    const Tensor log_sum = Reduce<LogSumExp>(call, PerRow(call, self, dim),
                                             max.dtype(), {self, max});
    return Map<LogSoftmax>(call, {self, max, log_sum}, result);
  }
};

}  // namespace

CARDLESS_EXPORT(LogSoftmax);

}  // namespace cardless
