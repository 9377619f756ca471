#include <array>

#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct PreluBackward : OnFloats<3> {
  static constexpr auto kOp = "aten::_prelu_kernel_backward";
  static auto Apply(auto grad, auto x, auto slope) {
    return std::array{Select(x > 0, grad, grad * slope),
                      Select(x > 0, 0, grad * x)};
  }
};

}  // namespace

CARDLESS_EXPORT(PreluBackward);

}  // namespace cardless
