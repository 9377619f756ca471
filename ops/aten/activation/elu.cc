#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Elu : Pointwise<1, Promote::kExact, kFloats> {
  static constexpr auto kOp = "aten::elu";
  static auto Apply(auto x, auto alpha, auto scale, auto input_scale) {
    return Select(x <= 0, Expm1(x * input_scale) * alpha, x) * scale;
  }
};

}  // namespace

CARDLESS_EXPORT(Elu);

}  // namespace cardless
