// Evaluates the IR's opcodes on vector registers. A formula that is
// instantiated with this backend is the precompiled kernel.
//
// This is the one place that chooses an architecture's instructions. To add an
// architecture, give it a folder beside simd/x86 and a branch below. Defining
// CARDLESS_PORTABLE leaves every architecture's folder out.

#ifndef CARDLESS_CORE_PLUGIN_SIMD_SIMD_H_
#define CARDLESS_CORE_PLUGIN_SIMD_SIMD_H_

#include <bit>
#include <type_traits>

#include "core/plugin/abi.h"
#include "core/plugin/simd/portable.h"
#include "core/plugin/target.h"

#if defined(__x86_64__) && !defined(CARDLESS_PORTABLE)
#define CARDLESS_USES_X86
#include "core/plugin/simd/x86/instructions.h"
#endif

namespace cardless {
inline namespace CARDLESS_ISA {

#ifdef CARDLESS_USES_X86
using NativeInstructions = X86Instructions;
#else
using NativeInstructions = PortableInstructions;
#endif

struct Simd {
  template <typename T>
  using Value = Register<T>;

  template <typename T>
  static constexpr int kLanes = PortableInstructions::kLanes<T>;

  template <typename T>
  static Value<T> Constant(T value) {
    return value - Value<T>{};  // An addition would turn -0 into 0.
  }

  template <typename T>
  static Value<T> Load(const void* from) {
    Value<T> value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
  }

  static void Store(void* to, auto value) {
    __builtin_memcpy(to, &value, sizeof value);
  }

  template <CardlessOpcode kOp, typename T, int kImmediate = 0, typename A>
  static Value<T> Apply(A a) {
    const auto bits = std::bit_cast<Unsigned<T>>(a);
    if constexpr (kOp == kCardlessBitcast) return As<T>(bits);
    if constexpr (kOp == kCardlessShiftLeft) return As<T>(bits << kImmediate);
    if constexpr (kOp == kCardlessShiftRight) return As<T>(bits >> kImmediate);
    if constexpr (kOp == kCardlessSqrt) return NativeInstructions::Sqrt<T>(a);
    if constexpr (kOp == kCardlessRound)
      return NativeInstructions::Round<T, kImmediate>(a);
  }

  template <CardlessOpcode kOp, typename T, typename A>
  static Value<T> Apply(A a, A b) {
    const auto i = std::bit_cast<Unsigned<T>>(a);
    const auto j = std::bit_cast<Unsigned<T>>(b);
    // Integers are computed as unsigned, so that overflow wraps around.
    using Number =
        std::conditional_t<std::is_integral_v<T>, Unsigned<T>, Value<T>>;
    const auto x = std::bit_cast<Number>(a);
    const auto y = std::bit_cast<Number>(b);
    if constexpr (kOp == kCardlessAdd) return As<T>(x + y);
    if constexpr (kOp == kCardlessSub) return As<T>(x - y);
    if constexpr (kOp == kCardlessMul) return As<T>(x * y);
    if constexpr (kOp == kCardlessDiv) return a / b;
    if constexpr (kOp == kCardlessMin) return NativeInstructions::Min<T>(a, b);
    if constexpr (kOp == kCardlessMax) return NativeInstructions::Max<T>(a, b);
    if constexpr (kOp == kCardlessAnd) return As<T>(i & j);
    if constexpr (kOp == kCardlessOr) return As<T>(i | j);
    if constexpr (kOp == kCardlessXor) return As<T>(i ^ j);
    if constexpr (kOp == kCardlessEqual) return As<T>(a == b);
    if constexpr (kOp == kCardlessLess) return As<T>(a < b);
    if constexpr (kOp == kCardlessLessEqual) return As<T>(a <= b);
  }

  template <CardlessOpcode kOp, typename T, typename A>
  static Value<T> Apply(A a, Value<T> b, Value<T> c) {
    if constexpr (kOp == kCardlessSelect) return a ? b : c;
    if constexpr (kOp == kCardlessFma) return Fma<T>(a, b, c);
  }

  template <typename T>
  static Value<T> CallFunction(CardlessLaneFunction function, Value<T> a,
                               Value<T> b) {
    alignas(kCardlessVectorBytes) char lanes[2][kCardlessVectorBytes];
    Store(lanes[0], a);
    Store(lanes[1], b);
    function(lanes[0], lanes[1], kLanes<T>);
    return Load<T>(lanes[0]);
  }

  template <typename T>
  static Value<T> Fma(Value<T> a, Value<T> b, Value<T> c) {
    if constexpr (std::is_integral_v<T>) {
      return Apply<kCardlessAdd, T>(Apply<kCardlessMul, T>(a, b), c);
    } else {
      return NativeInstructions::Fma<T>(a, b, c);
    }
  }

 private:
  template <typename T>
  using Unsigned = Value<std::make_unsigned_t<BitsOf<T>>>;

  template <typename T>
  static Value<T> As(auto value) {
    return std::bit_cast<Value<T>>(value);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_SIMD_SIMD_H_
