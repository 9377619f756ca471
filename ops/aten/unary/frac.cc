#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Frac : Pointwise<1, Promote::kExact, kFloats> {
  static constexpr auto kOp = "aten::frac";
  static auto Apply(auto x) { return x - Round<kCardlessToZero>(x); }
};

}  // namespace

CARDLESS_EXPORT(Frac);

}  // namespace cardless
