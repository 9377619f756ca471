// The two ways to evaluate a formula: on SIMD registers, which is the
// precompiled kernel, and on a tracer, which gives the JIT its IR.

#ifndef CARDLESS_CORE_PLUGIN_BACKENDS_H_
#define CARDLESS_CORE_PLUGIN_BACKENDS_H_

#include <bit>
#include <cstdint>
#include <type_traits>

#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The integer as wide as the lane type T.
template <typename T>
using BitsOf = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;

template <typename T>
struct RegisterOf {
  using Type [[gnu::vector_size(CARDLESS_REGISTER_BYTES)]] = T;
};

// NOLINTBEGIN(bugprone-branch-clone): it does not read assembly.
struct Simd {
  template <typename T>
  using Value = typename RegisterOf<T>::Type;

  template <typename T>
  static constexpr int kLanes = CARDLESS_REGISTER_BYTES / sizeof(T);

  template <typename T>
  static Value<T> Constant(T value) {
    return value - Value<T>{};  // Unlike an addition, this keeps -0.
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
    if constexpr (kOp == kCardlessSqrt) return Sqrt<T>(a);
    if constexpr (kOp == kCardlessRound) return Round<T, kImmediate>(a);
  }

  template <CardlessOpcode kOp, typename T, typename A>
  static Value<T> Apply(A a, A b) {
    const auto i = std::bit_cast<Unsigned<T>>(a);
    const auto j = std::bit_cast<Unsigned<T>>(b);
    // Unsigned, so that integers wrap.
    using Number =
        std::conditional_t<std::is_integral_v<T>, Unsigned<T>, Value<T>>;
    const auto x = std::bit_cast<Number>(a);
    const auto y = std::bit_cast<Number>(b);
    if constexpr (kOp == kCardlessAdd) return As<T>(x + y);
    if constexpr (kOp == kCardlessSub) return As<T>(x - y);
    if constexpr (kOp == kCardlessMul) return As<T>(x * y);
    if constexpr (kOp == kCardlessDiv) return a / b;
    if constexpr (kOp == kCardlessMin) return a < b ? a : b;
    if constexpr (kOp == kCardlessMax) return a > b ? a : b;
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
  static Value<T> Call(CardlessLaneFunction function, Value<T> a, Value<T> b) {
    alignas(kCardlessVectorBytes) char lanes[2][kCardlessVectorBytes];
    Store(lanes[0], a);
    Store(lanes[1], b);
    function(lanes[0], lanes[1], kLanes<T>);
    return Load<T>(lanes[0]);
  }

  // One line of assembly serves every width, and <immintrin.h> would double the
  // time to compile a plugin.
  template <typename T>
  static Value<T> Fma(Value<T> a, Value<T> b, Value<T> c) {
    if constexpr (std::is_integral_v<T> || CARDLESS_REGISTER_BYTES == 16) {
      return Apply<kCardlessAdd, T>(Apply<kCardlessMul, T>(a, b), c);
    } else if constexpr (sizeof(T) == 4) {
      asm("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    } else {
      asm("vfmadd231pd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    }
    return c;
  }

 private:
  template <typename T>
  using Unsigned = Value<std::make_unsigned_t<BitsOf<T>>>;

  template <typename T>
  static Value<T> As(auto value) {
    return std::bit_cast<Value<T>>(value);
  }

#if CARDLESS_REGISTER_BYTES == 16
#define CARDLESS_SQRT "sqrt"
#else
#define CARDLESS_SQRT "vsqrt"
#endif
  template <typename T>
  static Value<T> Sqrt(Value<T> a) {
    if constexpr (sizeof(T) == 4) asm(CARDLESS_SQRT "ps %0, %0" : "+v"(a));
    if constexpr (sizeof(T) == 8) asm(CARDLESS_SQRT "pd %0, %0" : "+v"(a));
    return a;
  }
#undef CARDLESS_SQRT

#if CARDLESS_REGISTER_BYTES == 64
#define CARDLESS_ROUND "vrndscale"
#else
#define CARDLESS_ROUND "vround"
#endif
  template <typename T, int kRounding>
  static Value<T> Round(Value<T> a) {
    if constexpr (CARDLESS_REGISTER_BYTES == 16) {
      for (int i = 0; i < kLanes<T>; ++i) {
        if (kRounding == kCardlessToEven) a[i] = __builtin_nearbyint(a[i]);
        if (kRounding == kCardlessDown) a[i] = __builtin_floor(a[i]);
        if (kRounding == kCardlessUp) a[i] = __builtin_ceil(a[i]);
        if (kRounding == kCardlessToZero) a[i] = __builtin_trunc(a[i]);
      }
    } else if constexpr (sizeof(T) == 4) {
      asm(CARDLESS_ROUND "ps %1, %0, %0" : "+v"(a) : "i"(kRounding));
    } else {
      asm(CARDLESS_ROUND "pd %1, %0, %0" : "+v"(a) : "i"(kRounding));
    }
    return a;
  }
#undef CARDLESS_ROUND
};
// NOLINTEND(bugprone-branch-clone)

struct Trace {
  template <typename T>
  using Value = int32_t;

  template <typename T>
  static int32_t Constant(T value) {
    return tracer->emit(tracer, kCardlessConstant, kDtypeOf<T>, -1, -1, -1,
                        std::bit_cast<BitsOf<T>>(value));
  }

  template <CardlessOpcode kOp, typename T, int kImmediate = 0>
  static int32_t Apply(int32_t a, int32_t b = -1, int32_t c = -1) {
    return tracer->emit(tracer, kOp, kDtypeOf<T>, a, b, c, kImmediate);
  }

  template <typename T>
  static int32_t Call(CardlessLaneFunction function, int32_t a, int32_t b) {
    return tracer->emit(tracer, kCardlessCall, kDtypeOf<T>, a, b, -1,
                        reinterpret_cast<int64_t>(function));
  }

  // Not in each value, since a literal has no value to take it from.
  static inline thread_local CardlessTracer* tracer = nullptr;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_BACKENDS_H_
