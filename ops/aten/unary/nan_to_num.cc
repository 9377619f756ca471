#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct NanToNum : Pointwise<4, Promote::kExact, kFloats> {
  static constexpr auto kOp = "aten::nan_to_num";
  static auto Apply(auto x, auto nan, auto high, auto low) {
    using V = decltype(x);
    return Select(x == Highest<V>(), high,
                  Select(x == Lowest<V>(), low, Select(x == x, x, nan)));
  }

  static Tensor Plan(Call call, Tensor self, Value nan, Value high, Value low) {
    if (!IsFloat(self.dtype())) return self;
    const double greatest = LimitsOf(self.dtype()).greatest;
    return Map<NanToNum>(
        call, {self, nan.Or(0), high.Or(greatest), low.Or(-greatest)},
        call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(NanToNum);

}  // namespace cardless
