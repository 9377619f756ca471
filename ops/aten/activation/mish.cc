#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Mish : Pointwise<1, Promote::kExact, kFloats> {
  static constexpr auto kOp = "aten::mish";
  static auto Apply(auto x) { return x * Tanh(Log1p(Exp(x))); }
};

}  // namespace

CARDLESS_EXPORT(Mish);

}  // namespace cardless
