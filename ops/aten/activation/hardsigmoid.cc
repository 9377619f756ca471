#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Hardsigmoid : Pointwise<1, Promote::kExact, kFloats> {
  static constexpr auto kOp = "aten::hardsigmoid";
  static auto Apply(auto x) { return Min(6, Max(0, x + 3)) / 6; }
};

}  // namespace

CARDLESS_EXPORT(Hardsigmoid);

}  // namespace cardless
