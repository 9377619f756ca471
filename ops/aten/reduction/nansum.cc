#include <optional>

#include "core/plugin/invoke.h"
#include "ops/aten/reduction/plans.h"

namespace cardless {
namespace {

struct SumOfNumbers : Summation<kAnyDtype> {
  static auto Lift(auto x) { return Select(x == x, x, 0); }
};

struct Nansum {
  static constexpr auto kOp = "aten::nansum";
  static Tensor Plan(Call call, Tensor self, const Shape& dims, bool keepdim,
                     std::optional<Dtype> dtype) {
    // NaNs are replaced first, because the cast to an integer dtype would turn
    // them into numbers.
    if (IsFloat(self.dtype()) &&
        !IsFloat(RequestedDtype(call, dtype, self.dtype())))
      self = Invoke(call, "aten::nan_to_num", self);
    return Accumulation<SumOfNumbers>::Plan(call, self, dims, keepdim, dtype);
  }
};

}  // namespace

CARDLESS_EXPORT(Nansum);

}  // namespace cardless
