#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct AddRelu : Pointwise<2, Promote::kCommon, kNumbers> {
  static constexpr auto kOp = "aten::_add_relu.Tensor aten::_add_relu.Scalar";
  static auto Apply(auto a, auto b, auto alpha) {
    return Max(0, Fma(b, alpha, a));
  }
};

}  // namespace

CARDLESS_EXPORT(AddRelu);

}  // namespace cardless
