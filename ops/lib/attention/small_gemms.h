// GEMMs that are too small or too thin for the matrix engine, which plans each
// call and packs its operands. These read the operands in place. The choice
// between the two depends only on shapes, strides and dtypes.

#ifndef CARDLESS_OPS_LIB_ATTENTION_SMALL_GEMMS_H_
#define CARDLESS_OPS_LIB_ATTENTION_SMALL_GEMMS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "core/plugin/internal/matrix.h"
#include "core/plugin/kernel.h"
#include "core/plugin/simd/memory.h"
#include "core/plugin/simd/simd.h"
#include "ops/lib/common/refusals.h"
#include "ops/lib/common/vectors.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The dtypes that are widened to Real as they are loaded.
template <typename Real>
inline constexpr DtypeSet kLoadedAs =
    1 << kDtypeOf<Real> | (std::is_same_v<Real, float> ? kHalves : 0);

template <typename T>
T* RowStart(const CardlessMatrix& m, int64_t row) {
  return static_cast<T*>(m.data) + row * m.row_stride;
}

// Returns whether LoadLanes() and StoreLanes() can take the rows of `m`.
template <typename Real>
bool HasVectorRows(const CardlessMatrix& m) {
  return m.column_stride == 1 && Contains(kLoadedAs<Real>, m.dtype);
}

// The operands of a GEMM may have any dtype and strides, but `c` has to be a
// matrix of Real with contiguous rows.
template <typename Real>
class Gemms {
 public:
  explicit Gemms(Run run) : run_(run) {}

  // Computes c = a b^T, or adds that to `c`.
  void DotRows(const CardlessMatrix& c, const CardlessMatrix& a,
               const CardlessMatrix& b, bool accumulate) const {
    const bool is_small =
        c.rows <= kFewRows || c.rows * c.columns <= kMostDotProducts;
    if (!is_small || !HasVectorRows<Real>(a) || !HasVectorRows<Real>(b) ||
        a.dtype != b.dtype)
      return run_.Multiply(c, a, Transposed(b), accumulate);
    VisitDtype<kLoadedAs<Real>>(b.dtype, [&]<typename T>() {
      for (int64_t j = 0; j < c.columns; j += kLanes) {
        const int count = std::min<int64_t>(kLanes, c.columns - j);
        for (int64_t i = 0; i < c.rows; ++i) {
          Real* const to = RowStart<Real>(c, i) + j;
          const Vector dots =
              Dots(RowStart<const T>(a, i), RowsOf(b, j, count));
          StoreLanes(to, accumulate ? dots + LoadLanes(to, count) : dots,
                     count);
        }
      }
    });
  }

  // Computes c = a b, or adds that to `c`.
  void Multiply(const CardlessMatrix& c, const CardlessMatrix& a,
                const CardlessMatrix& b, bool accumulate) const {
    const bool is_small = std::min(c.rows, a.columns) <= kFewRows ||
                          c.rows * a.columns <= kMostWeights;
    if (!is_small || a.dtype != kDtypeOf<Real> || !HasVectorRows<Real>(b))
      return run_.Multiply(c, a, b, accumulate);
    VisitDtype<kLoadedAs<Real>>(b.dtype, [&]<typename T>() {
      int64_t j = 0;
      for (; j + kWidest * kLanes <= c.columns; j += kWidest * kLanes)
        Strip<T, kWidest>(c, a, b, j, accumulate);
      for (; j + 2 * kLanes <= c.columns; j += 2 * kLanes)
        Strip<T, 2>(c, a, b, j, accumulate);
      for (; j < c.columns; j += kLanes) {
        const int count = std::min<int64_t>(kLanes, c.columns - j);
        Strip<T, 1>(c, a, b, j, accumulate, count);
      }
    });
  }

 private:
  using Vector = Register<Real>;
  static constexpr int kLanes = kLanesFor<Real>;
  // A tile of sums has up to kTileRows by kWidest vectors, which is half of the
  // registers.
  static constexpr int kTileRows = 4;
  static constexpr int kWidest = CARDLESS_REGISTER_BYTES == 64 ? 4 : 2;
  // Beyond these sizes the matrix engine is faster.
  static constexpr int64_t kFewRows = 4;
  static constexpr int64_t kMostDotProducts = 1024;
  static constexpr int64_t kMostWeights = 4096;

  // Lane j of the result is the dot product of `row` and row j of `others`,
  // which has from 1 to kLanes rows.
  template <typename T>
  static Vector Dots(const T* row, const CardlessMatrix& others) {
    constexpr int kAtOnce = std::min(4, kLanes);
    Vector sums[kLanes] = {};
#pragma GCC unroll 4
    for (int first = 0; first < kLanes; first += kAtOnce) {
      if (first >= others.rows) break;
      const T* rows[kAtOnce];
#pragma GCC unroll 4
      for (int j = 0; j < kAtOnce; ++j)
        rows[j] = RowStart<const T>(
            others, std::min<int64_t>(first + j, others.rows - 1));
      ForEachVector<kLanes>(
          others.columns,
          [&](int64_t k, auto... count) __attribute__((always_inline)) {
            const Vector x = LoadLanes(row + k, count...);
#pragma GCC unroll 4
            for (int j = 0; j < kAtOnce; ++j)
              sums[first + j] = Simd::Fma<Real>(
                  x, LoadLanes(rows[j] + k, count...), sums[first + j]);
          });
    }
    return SumsOfLanes<kLanes>(sums, std::make_index_sequence<kLanes>());
  }

  // Adds neighbouring lanes until kCount vectors have become one.
  template <int kCount, size_t... kLane>
  [[gnu::always_inline]] static Vector SumsOfLanes(
      const Vector* vectors, std::index_sequence<kLane...> lanes) {
    if constexpr (kCount == 1) {
      return *vectors;
    } else {
      const Vector a = SumsOfLanes<kCount / 2>(vectors, lanes);
      const Vector b = SumsOfLanes<kCount / 2>(vectors + kCount / 2, lanes);
      return ShuffleLanes<(2 * kLane)...>(a, b) +
             ShuffleLanes<(2 * kLane + 1)...>(a, b);
    }
  }

  // Computes kVectors vectors of each row of `c`, from the column `j` on.
  template <typename T, int kVectors>
  [[gnu::noinline]] static void Strip(CardlessMatrix c, CardlessMatrix a,
                                      CardlessMatrix b, int64_t j,
                                      bool accumulate, auto... count) {
    const auto tile = [&]<int kRows>(int64_t i) __attribute__((always_inline)) {
      Real* const to = RowStart<Real>(c, i) + j;
      const auto place = [&](int n) {
        return to + n / kVectors * c.row_stride + n % kVectors * kLanes;
      };
      Vector sums[kRows * kVectors];
#pragma GCC unroll 16
      for (int n = 0; n < kRows * kVectors; ++n)
        sums[n] = accumulate ? LoadLanes(place(n), count...) : Vector{};
      for (int64_t k = 0; k < a.columns; ++k) {
        const Real* weights = RowStart<const Real>(a, i) + k * a.column_stride;
        Vector values[kVectors];
#pragma GCC unroll 4
        for (int n = 0; n < kVectors; ++n)
          values[n] =
              LoadLanes(RowStart<const T>(b, k) + j + n * kLanes, count...);
#pragma GCC unroll 16
        for (int n = 0; n < kRows * kVectors; ++n)
          sums[n] = Simd::Fma<Real>(
              Simd::Constant(weights[n / kVectors * a.row_stride]),
              values[n % kVectors], sums[n]);
      }
#pragma GCC unroll 16
      for (int n = 0; n < kRows * kVectors; ++n)
        StoreLanes(place(n), sums[n], count...);
    };
    int64_t i = 0;
    for (; i + kTileRows <= c.rows; i += kTileRows)
      tile.template operator()<kTileRows>(i);
    for (; i < c.rows; ++i) tile.template operator()<1>(i);
  }

  Run run_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_ATTENTION_SMALL_GEMMS_H_
