#include <cstdint>
#include <type_traits>

#include "core/plugin/pointwise.h"
#include "ops/aten/arithmetic/float_power.h"

namespace cardless {
namespace {

struct IntegerPower {
  template <typename T>
  static T Of(T base, T exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    uint64_t power = 1;
    auto square = static_cast<uint64_t>(base);
    for (auto bits = static_cast<uint64_t>(exponent); bits != 0;
         bits >>= 1, square *= square) {
      if ((bits & 1) != 0) power *= square;
    }
    return static_cast<T>(power);
  }
};

struct Pow : Pointwise<2, Promote::kCommon, kNumbers> {
  static constexpr auto kOp = "aten::pow.Tensor_Tensor aten::pow.Scalar";
  template <typename V>
  static V Apply(V base, V exponent) {
    if constexpr (std::is_same_v<typename V::Scalar, float>) {
      return FloatPower(base, exponent);
    } else if constexpr (V::kIsFloat) {
      return Library<kCardlessPow>(base, exponent);
    } else {
      return EachLane<IntegerPower>(base, exponent);
    }
  }
};

// Raises to the constant power kTwice / 2. The exponent is still an operand,
// because it takes part in type promotion.
template <int kTwice>
struct FixedPower
    : Pointwise<2, Promote::kCommon, kTwice == 2 ? kAnyDtype : kFloats> {
  static auto Apply(auto x, auto /*exponent*/) { return Raise<kTwice>(x); }

  template <int kCount, typename V>
  static V Raise(V x) {
    if constexpr (kCount < 0) {
      return 1 / Raise<-kCount>(x);
    } else if constexpr (kCount == 1) {
      return Sqrt(x);
    } else if constexpr (kCount == 2) {
      return x;
    } else {
      return Raise<kCount - 2>(x) * x;
    }
  }
};

struct PowOfNumber {
  static constexpr auto kOp = "aten::pow.Tensor_Scalar";
  static Tensor Plan(Call call, Tensor self, Value exponent) {
    const auto raise = [&]<typename Op>(Op) {
      return Map<Op>(call, {self, exponent}, call.Destination());
    };
    const double number = exponent.number();
    if (number == 1) return raise(FixedPower<2>());
    if (!IsFloat(self.dtype()) && !IsFloat(exponent.dtype())) {
      call.Check(number >= 0,
                 "Integers to negative integer powers are not allowed.");
      if (self.dtype() == kCardlessBool && exponent.dtype() == kCardlessBool) {
        return Fill<kBools>(call, call.ResultLike(0, kCardlessBool, self),
                            true);
      }
      return raise(Pow());
    }
    // The CPU special-cases the same exponents, which makes some results differ
    // from pow() at -0 and at -infinity.
    if (number == 2) return raise(FixedPower<4>());
    if (number == 3) return raise(FixedPower<6>());
    if (number == 0.5) return raise(FixedPower<1>());
    if (number == -0.5) return raise(FixedPower<-1>());
    if (number == -1) return raise(FixedPower<-2>());
    if (number == -2) return raise(FixedPower<-4>());
    return raise(Pow());
  }
};

}  // namespace

CARDLESS_EXPORT(Pow, PowOfNumber);

}  // namespace cardless
