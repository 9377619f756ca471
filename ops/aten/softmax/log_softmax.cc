#include "ops/lib/softmax/softmax.h"

namespace cardless {
namespace {

struct Logarithm {
  static auto Apply(auto sum) { return Log(sum); }
};

struct LogSoftmax {
  static constexpr auto kOp = "aten::_log_softmax";
  static auto Apply(auto x, auto max, auto log_sum) {
    return x - max - log_sum;
  }

  static Tensor Plan(Call call, Tensor self, int64_t dim, bool half_to_float) {
    Rows rows(call, self, RowSizes(call, self, dim));
    const Tensor result = SoftmaxResult(call, self, half_to_float);
    const auto max = rows.Greatest<Itself>({self});
    const auto sum = rows.Sum<Exponential>({self, max});
    rows.Map<LogSoftmax>({self, max, rows.Map<Logarithm>({sum})}, result);
    rows.Launch();
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(LogSoftmax);

}  // namespace cardless
