#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Silu : Pointwise<1, Promote::kExact, kFloats> {
  static constexpr auto kOp = "aten::silu";
  static auto Apply(auto x) { return x / (1 + Exp(-x)); }
};

}  // namespace

CARDLESS_EXPORT(Silu);

}  // namespace cardless
