#include "core/plugin/pointwise.h"
#include "ops/aten/arithmetic/division.h"

namespace cardless {
namespace {

struct Remainder : Pointwise<2, Promote::kCommon, kNumbers> {
  static constexpr auto kOp =
      "aten::remainder.Tensor aten::remainder.Scalar_Tensor";
  static auto Apply(auto a, auto b) {
    const auto remainder = TruncatedRemainder(a, b);
    return Select(RoundedUp(remainder, b), remainder + b, remainder);
  }

  static Tensor Plan(Call call, Value self, Value other) {
    return TakeRemainder<Remainder>(call, self, other);
  }
};

}  // namespace

CARDLESS_EXPORT(Remainder);

}  // namespace cardless
