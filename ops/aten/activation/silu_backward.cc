#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct SiluBackward : OnFloats<2> {
  static constexpr auto kOp = "aten::silu_backward";
  static auto Apply(auto grad, auto x) {
    const auto gate = Sigmoid(x);
    return grad * gate * Fma(x, 1 - gate, 1);
  }
};

}  // namespace

CARDLESS_EXPORT(SiluBackward);

}  // namespace cardless
