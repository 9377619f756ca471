#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct ShrinkBackward : OnFloats<2> {
  static constexpr auto kOp =
      "aten::hardshrink_backward aten::softshrink_backward";
  static auto Apply(auto grad, auto x, auto lambda) {
    return Select(Abs(x) <= lambda, 0, grad);
  }
};

}  // namespace

CARDLESS_EXPORT(ShrinkBackward);

}  // namespace cardless
