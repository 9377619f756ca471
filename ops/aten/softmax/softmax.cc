#include "ops/lib/softmax/softmax.h"

namespace cardless {
namespace {

struct Softmax {
  static constexpr auto kOp = "aten::_softmax";
  static Tensor Plan(Call call, Tensor self, int64_t dim, bool half_to_float) {
    Rows rows(call, self, RowSizes(call, self, dim));
    return LaunchSoftmax(rows, self, SoftmaxResult(call, self, half_to_float));
  }
};

}  // namespace

CARDLESS_EXPORT(Softmax);

}  // namespace cardless
