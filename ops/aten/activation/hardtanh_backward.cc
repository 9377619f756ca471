#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct HardtanhBackward : OnFloats<2> {
  static constexpr auto kOp = "aten::hardtanh_backward";
  static auto Apply(auto grad, auto x, auto min, auto max) {
    return Select((x <= min) | (x >= max), 0, grad);
  }
};

}  // namespace

CARDLESS_EXPORT(HardtanhBackward);

}  // namespace cardless
