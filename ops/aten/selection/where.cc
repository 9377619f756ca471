#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Where : Pointwise<3, Promote::kExact> {
  static constexpr auto kOp = "aten::where.self";
  static constexpr bool kOnlyMoves = true;
  static auto Apply(auto condition, auto a, auto b) {
    return Select(condition == 0, b, a);
  }

  static Tensor Plan(Call call, Tensor condition, Tensor self, Tensor other) {
    call.Check(Contains(kBools | 1 << kCardlessU8, condition.dtype()),
               "where expected condition to be a boolean tensor, but got a "
               "tensor with dtype ",
               condition.dtype());
    return Map<Where>(call, {call.Cast(condition, kCardlessBool), self, other},
                      call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(Where);

}  // namespace cardless
