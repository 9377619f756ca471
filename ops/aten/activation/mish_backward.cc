#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct MishBackward : OnFloats<2> {
  static constexpr auto kOp = "aten::mish_backward";
  static auto Apply(auto grad, auto x) {
    const auto gate = Tanh(Log1p(Exp(x)));
    return grad * Fma(x * Sigmoid(x), 1 - gate * gate, gate);
  }
};

}  // namespace

CARDLESS_EXPORT(MishBackward);

}  // namespace cardless
