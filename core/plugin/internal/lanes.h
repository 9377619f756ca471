// The values that a formula computes with. A formula is a generic function of
// them, such as `[](auto x) { return x / (1 + Exp(-x)); }`.

#ifndef CARDLESS_CORE_PLUGIN_INTERNAL_LANES_H_
#define CARDLESS_CORE_PLUGIN_INTERNAL_LANES_H_

#include <type_traits>

#include "core/plugin/ir.h"
#include "core/plugin/simd/portable.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// A vector of int32_t, int64_t, float or double. `Backend` is Simd, which
// computes each operation, or Trace, which records it. A formula cannot branch,
// so a comparison returns a mask for Select() and the bitwise operators.
template <typename Backend, typename T>
class Lanes {
 public:
  using Scalar = T;
  using Bits = Lanes<Backend, BitsOf<T>>;
  using Mask = Bits;
  using Value = typename Backend::template Value<T>;

  static constexpr bool kIsFloat = std::is_floating_point_v<T>;

  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Lanes(Number literal)  // NOLINT(google-explicit-constructor): as in `1 + x`.
      : value_(Backend::Constant(static_cast<T>(literal))) {}

  static Lanes Wrap(Value value) { return Lanes(value, Wrapped()); }
  Value value() const { return value_; }

  template <CardlessOpcode kOp>
  static Lanes Of(auto... arguments) {
    return Wrap(Backend::template Apply<kOp, T>(arguments.value()...));
  }

  template <CardlessOpcode kOp, int kImmediate>
  Lanes With() const {
    return Wrap(Backend::template Apply<kOp, T, kImmediate>(value_));
  }

  static Lanes CallFunction(CardlessLaneFunction function, Lanes a, Lanes b) {
    return Wrap(
        Backend::template CallFunction<T>(function, a.value_, b.value_));
  }

  Bits ToBits() const { return Bits::template Of<kCardlessBitcast>(*this); }
  static Lanes FromBits(Bits bits) { return Of<kCardlessBitcast>(bits); }

  friend Lanes operator+(Lanes a, Lanes b) { return Of<kCardlessAdd>(a, b); }
  friend Lanes operator-(Lanes a, Lanes b) { return Of<kCardlessSub>(a, b); }
  friend Lanes operator*(Lanes a, Lanes b) { return Of<kCardlessMul>(a, b); }
  friend Lanes operator/(Lanes a, Lanes b) {
    static_assert(kIsFloat, "Integers divide in EachLane().");
    return Of<kCardlessDiv>(a, b);
  }
  friend Lanes operator-(Lanes a) { return kIsFloat ? a ^ -0.0 : 0 - a; }

  friend Lanes operator&(Lanes a, Lanes b) { return Of<kCardlessAnd>(a, b); }
  friend Lanes operator|(Lanes a, Lanes b) { return Of<kCardlessOr>(a, b); }
  friend Lanes operator^(Lanes a, Lanes b) { return Of<kCardlessXor>(a, b); }
  friend Lanes operator~(Lanes a) { return a ^ FromBits(-1); }

  friend Mask operator==(Lanes a, Lanes b) {
    return Mask::template Of<kCardlessEqual>(a, b);
  }
  friend Mask operator<(Lanes a, Lanes b) {
    return Mask::template Of<kCardlessLess>(a, b);
  }
  friend Mask operator<=(Lanes a, Lanes b) {
    return Mask::template Of<kCardlessLessEqual>(a, b);
  }
  friend Mask operator!=(Lanes a, Lanes b) { return ~(a == b); }
  friend Mask operator>(Lanes a, Lanes b) { return b < a; }
  friend Mask operator>=(Lanes a, Lanes b) { return b <= a; }

  friend Lanes Fma(Lanes a, Lanes b, Lanes c) {
    return Of<kCardlessFma>(a, b, c);
  }
  // Min() and Max() return `b` if either argument is NaN. Minimum() and
  // Maximum() in math.h propagate the NaN instead.
  friend Lanes Min(Lanes a, Lanes b) { return Of<kCardlessMin>(a, b); }
  friend Lanes Max(Lanes a, Lanes b) { return Of<kCardlessMax>(a, b); }

 private:
  struct Wrapped {};
  Lanes(Value value, Wrapped) : value_(value) {}

  Value value_;
};

// Returns `mask ? a : b` in each lane. One of `a` and `b` may be a literal.
template <typename Backend, typename Bits, typename A, typename B>
auto Select(Lanes<Backend, Bits> mask, A a, B b) {
  using V = std::conditional_t<std::is_arithmetic_v<A>, B, A>;
  return V::template Of<kCardlessSelect>(mask, V(a), V(b));
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_INTERNAL_LANES_H_
