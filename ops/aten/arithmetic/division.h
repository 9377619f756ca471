// Truncating and flooring division, and their remainders.

#ifndef CARDLESS_OPS_ATEN_ARITHMETIC_DIVISION_H_
#define CARDLESS_OPS_ATEN_ARITHMETIC_DIVISION_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "core/plugin/pointwise.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Integer division that never traps, not even for a zero divisor or for the
// least integer divided by -1.
struct IntegerQuotient {
  template <typename T>
  static T Of(T a, T b) {
    if (b == -1) return static_cast<T>(0 - static_cast<uint64_t>(a));
    return b == 0 ? 0 : a / b;
  }
};

template <typename V>
V TruncatedQuotient(V a, V b) {
  if constexpr (V::kIsFloat) {
    return Round<kCardlessToZero>(a / b);
  } else {
    return EachLane<IntegerQuotient>(a, b);
  }
}

// The remainder has the sign of `a`, as with fmod.
template <typename V>
V TruncatedRemainder(V a, V b) {
  if constexpr (V::kIsFloat) {
    return Library<kCardlessFmod>(a, b);
  } else {
    return a - TruncatedQuotient(a, b) * b;
  }
}

// Returns a mask of the lanes in which the truncating division that left
// `remainder` rounded its quotient up.
template <typename V>
auto RoundedUp(V remainder, V b) {
  return (remainder != 0) & ((remainder < 0) ^ (b < 0));
}

// The plan of an operator that divides by `other`. It reports an integer
// division by zero.
template <typename Op>
Tensor Divide(Call call, Value self, Value other) {
  static constexpr auto kMessage =
      "ZeroDivisionError: an integer was divided by 0";
  const Tensor dividend = call.TensorOf(self);
  call.CheckDtype(kNumbers,
                  self.dtype() == kCardlessBool ? other.dtype() : self.dtype());
  if (!IsFloat(self.dtype()) && !IsFloat(other.dtype()) &&
      (!dividend || dividend.numel() > 0)) {
    if (other.is_number()) {
      call.Check(other.number() != 0, kMessage);
    } else {
      const auto kernel = [](Run run, View<const bool> nonzero) {
        if (__builtin_memchr(nonzero.data(), 0, nonzero.numel()))
          run.Fail(kCardlessRuntimeError, kMessage);
      };
      Launch(
          call, kernel,
          Reads(call.Flatten(call.Cast(call.TensorOf(other), kCardlessBool))));
    }
  }
  return Map<Op>(call, {self, other}, call.Destination());
}

// Rounds a scalar to the dtype of `peer` if that is an fp16 or bf16 tensor, as
// the CPU does. A remainder would otherwise magnify the scalar's extra digits.
inline Value RoundedLike(Call call, Value value, Value peer) {
  const Tensor tensor = call.TensorOf(value);
  const Tensor like = call.TensorOf(peer);
  if ((tensor && tensor.rank() > 0) || !like || like.rank() == 0 ||
      !IsFloat(like.dtype()) || LaneType(like.dtype()) == like.dtype())
    return value;
  if (!value.is_number()) return call.Cast(tensor, like.dtype());
  return Fill<kFloats>(call, call.Temporary(like.dtype(), {}), value.number());
}

template <typename Op>
Tensor TakeRemainder(Call call, Value self, Value other) {
  return Divide<Op>(call, RoundedLike(call, self, other),
                    RoundedLike(call, other, self));
}

struct FlooredDivision : Pointwise<2, Promote::kCommon, kNumbers> {
  template <typename V>
  static V Apply(V a, V b) {
    if constexpr (V::kIsFloat) {
      // This follows Python. floor(a / b) would be wrong where a / b rounds up
      // to an integer.
      const V remainder = TruncatedRemainder(a, b);
      const V quotient = Round<kCardlessToEven>((a - remainder) / b) -
                         Select(RoundedUp(remainder, b), V(1), 0);
      return Select(b == 0, a / b,
                    Select(quotient == 0, SignBit(a / b), quotient));
    } else {
      const V quotient = TruncatedQuotient(a, b);
      return Select(RoundedUp(a - quotient * b, b), quotient - 1, quotient);
    }
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_ARITHMETIC_DIVISION_H_
