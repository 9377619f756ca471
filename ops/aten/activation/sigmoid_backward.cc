#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct SigmoidBackward : OnFloats<2> {
  static constexpr auto kOp = "aten::sigmoid_backward";
  static auto Apply(auto grad, auto y) { return grad * (1 - y) * y; }
};

}  // namespace

CARDLESS_EXPORT(SigmoidBackward);

}  // namespace cardless
