#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct BitwiseNot : Pointwise<1, Promote::kExact, kBools | kIntegers> {
  static constexpr auto kOp = "aten::bitwise_not";
  static auto Apply(auto x, auto all_bits) { return x ^ all_bits; }

  static Tensor Plan(Call call, Tensor self) {
    return Map<BitwiseNot>(call, {self, self.dtype() == kCardlessBool ? 1 : -1},
                           call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(BitwiseNot);

}  // namespace cardless
