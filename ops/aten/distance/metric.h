// The p-norm distance between two points, and its gradient.

#ifndef CARDLESS_OPS_ATEN_DISTANCE_METRIC_H_
#define CARDLESS_OPS_ATEN_DISTANCE_METRIC_H_

#include <cstdint>
#include <type_traits>

#include "core/plugin/kernel.h"
#include "ops/lib/common/vectors.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The values of p that have specialized loops.
enum class Norm : uint8_t { kZero, kOne, kTwo, kInfinity, kOther };

// Measures distances between contiguous points of `size` coordinates.
template <typename T, Norm kNorm>
struct Metric {
  T Distance(const T* a, const T* b) const {
    // The lanes beyond a point's end have a gap of 0, which changes no norm.
    Vector parts = {};
    ForEachVector<kLanesFor<T>>(size, [&](int64_t i, auto... count) {
      parts = Combine(parts, Terms(LoadLanes(a + i, count...) -
                                   LoadLanes(b + i, count...)));
    });
    const T total =
        FoldLanes(parts, [](Vector x, Vector y) { return Combine(x, y); });
    if constexpr (kNorm == Norm::kTwo)
      return static_cast<T>(__builtin_sqrt(total));
    return kNorm == Norm::kOther ? Power(total, 1 / p) : total;
  }

  // Adds `grad` times the gradient of `distance` with respect to `a` to `sum`.
  void AddGradient(const T* a, const T* b, T distance, T grad,
                   T* __restrict sum) const {
    if (kNorm == Norm::kZero || distance == 0) return;
    for (int64_t i = 0; i < size; ++i)
      sum[i] += grad * Slope(a[i] - b[i], distance);
  }

  T p;
  int64_t size;

 private:
  using Vector = Register<T>;

  static T Magnitude(T x) { return static_cast<T>(__builtin_fabs(x)); }

  static T Power(T base, T exponent) {
    if constexpr (std::is_same_v<T, float>)
      return __builtin_powf(base, exponent);
    return static_cast<T>(__builtin_pow(base, exponent));
  }

  static Vector Combine(Vector a, Vector b) {
    if constexpr (kNorm == Norm::kInfinity) return (a > b) | (a != a) ? a : b;
    return a + b;
  }

  Vector Terms(Vector gaps) const {
    if constexpr (kNorm == Norm::kTwo) return gaps * gaps;
    Vector terms = gaps < 0 ? -gaps : gaps;
    if constexpr (kNorm == Norm::kZero) return terms > 0 ? Vector{} + 1 : terms;
    for (int i = 0; i < kLanesFor<T> && kNorm == Norm::kOther; ++i) {
      if (terms[i] != 0) terms[i] = Power(terms[i], p);
    }
    return terms;
  }

  T Slope(T gap, T distance) const {
    // The reciprocal leaves the loop. That of a square root cannot overflow.
    if constexpr (kNorm == Norm::kTwo) return gap * (1 / distance);
    const auto sign = static_cast<T>((gap > 0) - (gap < 0));
    if constexpr (kNorm == Norm::kOne) return sign;
    if constexpr (kNorm == Norm::kInfinity)
      return Magnitude(gap) == distance ? sign : 0;
    return gap == 0 ? 0 : sign * Power(Magnitude(gap) / distance, p - 1);
  }
};

// Calls `body(metric, i)` in parallel for each i in [0, count). `partners`
// estimates how many distances each call computes.
template <typename T>
void ForEachPoint(Run run, double p, int64_t count, int64_t partners,
                  int64_t size, auto body) {
  const auto with = [&]<Norm kNorm>() {
    const Metric<T, kNorm> metric = {static_cast<T>(p), size};
    run.ForEach(count, partners * size, [&](int64_t i) { body(metric, i); });
  };
  if (p == 0) return with.template operator()<Norm::kZero>();
  if (p == 1) return with.template operator()<Norm::kOne>();
  if (p == 2) return with.template operator()<Norm::kTwo>();
  if (p == __builtin_inf()) return with.template operator()<Norm::kInfinity>();
  with.template operator()<Norm::kOther>();
}

// Checks a tensor whose rows are points, and returns it contiguous and in its
// compute dtype.
inline Tensor Points(Call call, Tensor tensor, double p) {
  call.Check(tensor.rank() >= 2,
             "expected points of at least 2 dimensions, but got shape ",
             tensor.sizes());
  call.Check(IsFloat(tensor.dtype()),
             "only supports floating-point dtypes, but got ", tensor.dtype());
  call.Check(p >= 0, "only supports non-negative p values");
  return call.Reshape(call.Cast(tensor, LaneType(tensor.dtype())),
                      tensor.sizes());
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_DISTANCE_METRIC_H_
