#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct TanhBackward : OnFloats<2> {
  static constexpr auto kOp = "aten::tanh_backward";
  static auto Apply(auto grad, auto y) { return grad * Fma(-y, y, 1); }
};

}  // namespace

CARDLESS_EXPORT(TanhBackward);

}  // namespace cardless
