// Makes a Function from a generic lambda. Only functions.cc includes this.

#ifndef CARDLESS_CORE_TRITON_FUNCTION_CODE_H_
#define CARDLESS_CORE_TRITON_FUNCTION_CODE_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>
#include <utility>

#include "core/plugin/dtype.h"
#include "core/plugin/internal/formula.h"
#include "core/plugin/library.h"
#include "core/plugin/target.h"
#include "core/triton/functions.h"

namespace cardless::triton {
inline namespace CARDLESS_ISA {

enum class Role : uint8_t {
  kPlain,
  kTest,      // It returns a mask, which is stored as a bool.
  kCombiner,  // It is associative and commutative.
};

// A formula that is written on lanes.
template <typename Lambda>
struct OnLanes {
  template <typename V>
  static V Evaluate(auto... inputs) {
    const auto result = Lambda()(inputs...);
    if constexpr (std::is_same_v<decltype(result), const V>) {
      return result;
    } else {
      return V::FromBits(result);
    }
  }

  template <typename T>
  static T Of(T a, auto... others) {
    using V = Lanes<Simd, T>;
    return Evaluate<V>(V(a), V(others)...).value()[0];
  }
};

// A formula of one or two inputs that is ordinary C++ on numbers.
template <typename Lambda>
struct OnNumbers {
  template <typename V>
  static V Evaluate(V a) {
    return EachLane<OnNumbers>(a, a);
  }

  template <typename V>
  static V Evaluate(V a, V b) {
    return EachLane<OnNumbers>(a, b);
  }

  template <typename T>
  static T Of(T a, T b = 0) {
    if constexpr (std::is_invocable_v<Lambda, T>) {
      return static_cast<T>(Lambda()(a));
    } else {
      return static_cast<T>(Lambda()(a, b));
    }
  }
};

template <typename F, typename T, int kInputs, Role kRole>
[[gnu::flatten]] void OnScalars(std::byte* result, const std::byte* a,
                                const std::byte* b, const std::byte* c) {
  const std::byte* const inputs[] = {a, b, c};
  const T value = [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return F::Of(*reinterpret_cast<const T*>(inputs[kIndex])...);
  }(std::make_integer_sequence<int, kInputs>());
  using Result = std::conditional_t<kRole == Role::kTest, bool, T>;
  *reinterpret_cast<Result*>(result) = static_cast<Result>(value);
}

template <typename F, typename T>
struct Combining {
  using V = Lanes<Simd, T>;
  static constexpr int64_t kLanes = Simd::kLanes<T>;

  static V Load(const T* from) { return V::Wrap(Simd::Load<T>(from)); }
  static V Combine(V a, V b) { return F::template Evaluate<V>(a, b); }

  template <size_t kDistance, size_t... kLane>
  static T AcrossLanes(V v, std::index_sequence<kLane...> lanes) {
    if constexpr (kDistance == 0) {
      return v.value()[0];
    } else {
      const V swapped = V::Wrap(__builtin_shufflevector(
          v.value(), v.value(), (kLane ^ kDistance)...));
      return AcrossLanes<kDistance / 2>(Combine(v, swapped), lanes);
    }
  }

  static T ReduceRow(const T* row, int64_t length) {
    T total = row[0];
    int64_t i = 1;
    if (length >= kLanes) {
      V a = Load(row);
      i = kLanes;
      // Four accumulators hide the latency of an addition.
      if (length >= 4 * kLanes) {
        V b = Load(row + kLanes);
        V c = Load(row + 2 * kLanes);
        V d = Load(row + 3 * kLanes);
        for (i = 4 * kLanes; i + 4 * kLanes <= length; i += 4 * kLanes) {
          a = Combine(a, Load(row + i));
          b = Combine(b, Load(row + i + kLanes));
          c = Combine(c, Load(row + i + 2 * kLanes));
          d = Combine(d, Load(row + i + 3 * kLanes));
        }
        a = Combine(Combine(a, b), Combine(c, d));
      }
      for (; i + kLanes <= length; i += kLanes) a = Combine(a, Load(row + i));
      total = AcrossLanes<kLanes / 2>(a, std::make_index_sequence<kLanes>());
    }
    for (; i < length; ++i) total = F::Of(total, row[i]);
    return total;
  }

  static void CombineRows(T* to, const T* a, const T* b, int64_t length) {
    int64_t i = 0;
    for (; i + kLanes <= length; i += kLanes)
      Simd::Store(to + i, Combine(Load(a + i), Load(b + i)).value());
    for (; i < length; ++i) to[i] = F::Of(a[i], b[i]);
  }

  // A scan keeps each partial result, and a reduction only the last.
  template <bool kIsScan>
  [[gnu::flatten]] static void Run(std::byte* result, const std::byte* input,
                                   AxisShape shape) {
    const auto [outer, length, inner] = shape;
    auto* to = reinterpret_cast<T*>(result);
    const auto* from = reinterpret_cast<const T*>(input);
    for (int64_t i = 0; i < outer; ++i, to += inner, from += length * inner) {
      if (!kIsScan && inner == 1) {
        *to = ReduceRow(from, length);
        continue;
      }
      std::memcpy(to, from, inner * sizeof(T));
      for (int64_t k = 1; k < length; ++k) {
        const T* before = to;
        if (kIsScan) to += inner;
        CombineRows(to, before, from + k * inner, inner);
      }
    }
  }
};

template <typename F, int kInputs, DtypeSet kDtypes, Role kRole>
constexpr Function DefineAs(std::string_view name) {
  const auto code = []<typename T>(T) {
    Function::Code result = {};
    if constexpr (Contains(kDtypes, kDtypeOf<T>)) {
      result.scalar = OnScalars<F, T, kInputs, kRole>;
      if constexpr (kRole == Role::kCombiner) {
        result.reduce = Combining<F, T>::template Run<false>;
        result.scan = Combining<F, T>::template Run<true>;
      }
    }
    return result;
  };
  return {.name = name,
          .formula = &Formula<F, kInputs, kDtypes>::kAbi,
          .gives_bool = kRole == Role::kTest,
          .i32 = code(int32_t{}),
          .i64 = code(int64_t{}),
          .f32 = code(float{}),
          .f64 = code(double{})};
}

template <int kInputs, DtypeSet kDtypes, Role kRole = Role::kPlain,
          typename Lambda>
constexpr Function Define(std::string_view name, Lambda) {
  return DefineAs<OnLanes<Lambda>, kInputs, kDtypes, kRole>(name);
}

// The lambda also runs on the lanes past the end of a tile, so it must not trap
// on any value.
template <DtypeSet kDtypes, typename Lambda>
constexpr Function DefineEach(std::string_view name, Lambda) {
  using T = std::conditional_t<kDtypes == kFloats, float, int32_t>;
  constexpr int kInputs = std::is_invocable_v<Lambda, T> ? 1 : 2;
  return DefineAs<OnNumbers<Lambda>, kInputs, kDtypes, Role::kPlain>(name);
}

template <CardlessFunction kFunction, int kInputs = 1>
constexpr Function FromLibrary(std::string_view name) {
  return Define<kInputs, kFloats>(
      name, [](auto... inputs) { return Library<kFunction>(inputs...); });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_FUNCTION_CODE_H_
