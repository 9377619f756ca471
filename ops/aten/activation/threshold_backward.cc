#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct ThresholdBackward : Pointwise<2, Promote::kCommon, kNumbers> {
  static constexpr auto kOp = "aten::threshold_backward";
  static auto Apply(auto grad, auto x, auto threshold) {
    return Select(x <= threshold, 0, grad);
  }
};

}  // namespace

CARDLESS_EXPORT(ThresholdBackward);

}  // namespace cardless
