#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct HardswishBackward : OnFloats<2> {
  static constexpr auto kOp = "aten::hardswish_backward";
  static auto Apply(auto grad, auto x) {
    return Select(x <= -3, 0, Select(x < 3, grad * (x / 3 + 0.5), grad));
  }
};

}  // namespace

CARDLESS_EXPORT(HardswishBackward);

}  // namespace cardless
