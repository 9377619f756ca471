#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct HardsigmoidBackward : OnFloats<2> {
  static constexpr auto kOp = "aten::hardsigmoid_backward";
  static auto Apply(auto grad, auto x) {
    return Select(Abs(x) < 3, grad / 6, 0);
  }
};

}  // namespace

CARDLESS_EXPORT(HardsigmoidBackward);

}  // namespace cardless
