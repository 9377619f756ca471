#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Copysign : Pointwise<2, Promote::kFloat> {
  static constexpr auto kOp = "aten::copysign.Tensor";
  static auto Apply(auto a, auto b) { return CopySign(a, b); }
};

}  // namespace

CARDLESS_EXPORT(Copysign);

}  // namespace cardless
