// Samples the distributions that are a closed-form function of uniform numbers.

#ifndef CARDLESS_OPS_ATEN_RANDOM_DRAW_H_
#define CARDLESS_OPS_ATEN_RANDOM_DRAW_H_

#include <array>
#include <cstdint>
#include <numbers>
#include <type_traits>

#include "core/plugin/internal/lanes.h"
#include "core/plugin/kernel.h"
#include "core/plugin/library.h"
#include "core/plugin/math.h"
#include "core/plugin/simd/simd.h"
#include "ops/aten/random/stream.h"
#include "ops/lib/common/flat_output.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The floating-point type in which values of type T are drawn.
template <typename T>
using RealOf = std::conditional_t<sizeof(T) == 8, double, float>;

inline constexpr int kDrawChunk = 128;

// Draws the kDrawChunk values that start at index `first`. `formula` maps one
// vector of uniform numbers to a vector of values, or two such vectors to an
// array of two.
template <typename Real>
[[gnu::noinline, gnu::flatten]] void DrawChunk(Run run, int64_t first,
                                               const auto& formula,
                                               Real* values) {
  using V = Lanes<Simd, Real>;
  using Bits = std::make_unsigned_t<BitsOf<Real>>;
  constexpr int kWords = sizeof(Real) / sizeof(uint32_t);
  uint32_t words[kWords * kDrawChunk];
  run.RandomBits(kWords * first, kWords * kDrawChunk, words);
  for (int i = 0; i < kDrawChunk; ++i) {
    Bits bits;
    __builtin_memcpy(&bits, words + kWords * i, sizeof bits);
    values[i] = OpenUnit(bits);
  }

  const auto load = [&](int i) {
    return V::Wrap(Simd::Load<Real>(values + i));
  };
  if constexpr (std::is_invocable_v<decltype(formula), V>) {
    for (int i = 0; i < kDrawChunk; i += Simd::kLanes<Real>) {
      Simd::Store(values + i, formula(load(i)).value());
    }
  } else {
    // The two numbers of a pair are half a chunk apart, so that the results do
    // not depend on the width of a register.
    constexpr int kHalf = kDrawChunk / 2;
    for (int i = 0; i < kHalf; i += Simd::kLanes<Real>) {
      const std::array<V, 2> pair = formula(load(i), load(kHalf + i));
      Simd::Store(values + i, pair[0].value());
      Simd::Store(values + kHalf + i, pair[1].value());
    }
  }
}

struct ToNearest {
  template <typename T>
  T operator()(RealOf<T> value) const {
    return CastElement<T>(value);
  }
};

// Fills `self` with draws of `formula`. `round` converts each draw to the
// element type.
template <DtypeSet kAccepted, typename Rounding = ToNearest>
Tensor Draw(Call call, Tensor self, auto formula, Rounding round = {}) {
  const FlatOutput output(call, self);
  call.Dispatch<kAccepted>(self.dtype(), [&]<typename T>() {
    const auto kernel = [formula, round](Run run, View<T> values) {
      const int64_t size = values.size(0);
      run.ForEach((size + kDrawChunk - 1) / kDrawChunk, 8 * kDrawChunk,
                  [&](int64_t chunk) {
                    const int64_t first = chunk * kDrawChunk;
                    const int64_t count =
                        size - first < kDrawChunk ? size - first : kDrawChunk;
                    RealOf<T> drawn[kDrawChunk];
                    DrawChunk(run, first, formula, drawn);
                    T* __restrict elements = values.data() + first;
                    for (int64_t i = 0; i < count; ++i)
                      elements[i] = round.template operator()<T>(drawn[i]);
                  });
    };
    LaunchRandom(call, kernel, Writes(output.vector()));
  });
  return output.Finish();
}

// Draws into a temporary in the compute dtype of `dtype`. Distributions whose
// parameters are tensors transform it afterwards.
Tensor DrawTemporary(Call call, Dtype dtype, const Shape& sizes, auto formula) {
  call.CheckDtype(kFloats, dtype);
  return Draw<kWideFloats>(call, call.Temporary(LaneType(dtype), sizes),
                           formula);
}

inline auto UniformFormula(double from, double to) {
  return [from, width = to - from](auto u) { return u * width + from; };
}

inline auto BernoulliFormula(double p) {
  return [p](auto u) { return Select(u < p, decltype(u)(1), 0); };
}

// This is the Box-Muller transform.
inline auto NormalFormula(double mean, double deviation) {
  return [=](auto u, auto v) {
    const auto radius = deviation * Sqrt(-2 * Log(u));
    const auto angle = 2 * std::numbers::pi * v;
    return std::array{mean + radius * Library<kCardlessCos>(angle),
                      mean + radius * Library<kCardlessSin>(angle)};
  };
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_RANDOM_DRAW_H_
