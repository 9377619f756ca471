#include <array>

#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

template <bool kExponent>
struct FrexpPart : OnFloats<1> {
  template <typename T>
  static T Of(T x, T) {
    int exponent = 0;
    const double mantissa = __builtin_frexp(x, &exponent);
    return static_cast<T>(kExponent ? exponent : mantissa);
  }
  static auto Apply(auto x) { return EachLane<FrexpPart>(x, x); }
};

struct Frexp {
  static constexpr auto kOp = "aten::frexp.Tensor";
  static std::array<Tensor, 2> Plan(Call call, Tensor self) {
    call.Check(IsFloat(self.dtype()),
               "only supports floating-point dtypes, but got ", self.dtype());
    const Tensor exponent = Map<FrexpPart<true>>(
        call, {self}, call.Temporary(LaneType(self.dtype()), self.sizes()));
    return {Map<FrexpPart<false>>(call, {self}),
            call.Cast(exponent, kCardlessI32)};
  }
};

}  // namespace

CARDLESS_EXPORT(Frexp);

}  // namespace cardless
