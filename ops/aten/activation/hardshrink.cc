#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Hardshrink : Pointwise<1, Promote::kExact, kFloats> {
  static constexpr auto kOp = "aten::hardshrink";
  static auto Apply(auto x, auto lambda) {
    return Select(Abs(x) <= lambda, 0, x);
  }
};

}  // namespace

CARDLESS_EXPORT(Hardshrink);

}  // namespace cardless
