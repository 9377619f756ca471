

#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct RoundToWhole : Pointwise<1, Promote::kExact, kNumbers> {
  static constexpr auto kOp = "aten::round";
  static auto Apply(auto x) { return Round<kCardlessToEven>(x); }
};

struct RoundToDecimals : Pointwise<3, Promote::kExact, kFloats> {
  static constexpr auto kOp = "aten::round.decimals";
  // One of `up` and `down` is 1. Both are needed because negative powers of ten
  // are not exact in floating point.
  static auto Apply(auto x, auto up, auto down) {
    return Round<kCardlessToEven>(x * up / down) * down / up;
  }

  static Tensor Plan(Call call, Tensor self, double decimals) {
    if (decimals == 0)
      return Map<RoundToWhole>(call, {self}, call.Destination());
    call.CheckDtype(kFloats, self.dtype());
    const double power = __builtin_pow(10, __builtin_fabs(decimals));
    return Map<RoundToDecimals>(
        call, {self, decimals > 0 ? power : 1, decimals > 0 ? 1 : power},
        call.Destination());
  }
};

}  // namespace

CARDLESS_EXPORT(RoundToWhole, RoundToDecimals);

}  // namespace cardless
