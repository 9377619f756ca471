// Which pixels a point of a sampling grid reads, and with what weights.

#ifndef CARDLESS_OPS_ATEN_RESAMPLING_STENCIL_H_
#define CARDLESS_OPS_ATEN_RESAMPLING_STENCIL_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/resampling/filters.h"
#include "ops/lib/resampling/axes.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Both have the numbers that the schema gives them.
enum class Interpolation : uint8_t { kLinear, kNearest, kCubic };
enum class Outside : uint8_t { kZeros, kBorder, kReflection };

struct GridOptions {
  Interpolation interpolation;
  Outside outside;
  bool align_corners;
};

// Pixels of a plane of kDims dimensions. With kSlopes it also has the
// derivative of each weight by each coordinate of the point.
template <typename T, int kDims, bool kSlopes>
struct Stencil {
  struct Tap {
    int64_t offset;
    T weight;
    T slopes[kSlopes ? kDims : 1];
  };

  // `point` runs from -1 to 1 across `image`, and has the width first.
  void Place(const GridOptions& options, Layout image, const T* point) {
    int size = 1;
    taps[0] = {0, 1, {}};
    bias = 0;
    for (int dim = 0; dim < kDims; ++dim) {
      const Line line(options, image.size(kDims + 1 - dim), point[dim]);
      const int64_t stride = image.stride(kDims + 1 - dim);
      // Downwards, so that the first copy of the taps is overwritten last.
      for (int i = line.count - 1; i >= 0; --i) {
        for (int j = 0; j < size; ++j) {
          const Tap& old = taps[j];
          Tap& tap = taps[i * size + j];
          if constexpr (kSlopes) {
            for (int d = 0; d < dim; ++d)
              tap.slopes[d] = old.slopes[d] * line.weights[i];
            tap.slopes[dim] = old.weight * line.slopes[i];
          }
          tap.offset = old.offset + line.pixels[i] * stride;
          tap.weight = old.weight * line.weights[i];
        }
      }
      size *= line.count;
      if (kDims == 2 && !line.is_finite)
        bias = static_cast<T>(__builtin_nan(""));
    }
    count = size;
  }

  [[gnu::always_inline]] void ForEach(auto body) const {
    // The corners of a cell are the common case.
    constexpr int kCorners = 1 << kDims;
    if (count == kCorners) {
#pragma GCC unroll 8
      for (int i = 0; i < kCorners; ++i) body(taps[i]);
    } else {
      for (int i = 0; i < count; ++i) body(taps[i]);
    }
  }

  // What the taps add to. In two dimensions the CPU lets a NaN in the grid
  // show.
  T bias;
  int count;
  Tap taps[kDims == 2 ? 4 * 4 : 2 * 2 * 2];

 private:
  // The same along one dimension. Pixels outside the image are left out.
  struct Line {
    Line(const GridOptions& options, int64_t size, T coordinate)
        : options(options), size(size), last(static_cast<T>(size - 1)) {
      T slope = (options.align_corners ? last : last + 1) / 2;
      T position =
          (coordinate + 1) * slope - (options.align_corners ? T{0} : T{0.5});
      if (options.interpolation == Interpolation::kCubic) {
        is_finite = __builtin_isfinite(position);
        const T base = Floor(position);
        for (int tap = -1; tap <= 2; ++tap) {
          const T distance = position - base - static_cast<T>(tap);
          const T sign = tap > 0 ? -1 : 1;
          T unused = 0;
          Add(Confine(base + static_cast<T>(tap), unused),
              static_cast<T>(Cubic::Weight(sign * distance)),
              static_cast<T>(Cubic::Slope(sign * distance)) * sign * slope);
        }
        return;
      }
      position = Confine(position, slope);
      if (options.interpolation == Interpolation::kNearest) {
        Add(static_cast<T>(__builtin_rint(position)), 1, 0);
      } else {
        is_finite = __builtin_isfinite(position);
        const T base = Floor(position);
        Add(base, 1 - (position - base), -slope);
        Add(base + 1, position - base, slope);
      }
    }

    static T Floor(T x) { return static_cast<T>(__builtin_floor(x)); }

    // Moves `position` into the image, if the options say so, and multiplies
    // `slope` by the derivative of that.
    T Confine(T position, T& slope) const {
      if (options.outside == Outside::kZeros) return position;
      if (options.outside == Outside::kReflection &&
          !(position >= 0 && position <= last)) {
        const T margin = options.align_corners ? 0 : 0.5;
        const T period = 2 * (last + 2 * margin);
        const auto phase =
            static_cast<T>(__builtin_remainder(position + margin, period));
        if (phase < 0) slope = -slope;
        position = (phase < 0 ? -phase : phase) - margin;
      }
      if (!(position > 0 && position < last)) slope = 0;
      return Clamp<T>(position, 0, last);
    }

    void Add(T position, T weight, T slope) {
      if (!(position >= 0 && position <= last)) return;
      // `last` may have been rounded up.
      pixels[count] = Lesser(static_cast<int64_t>(position), size - 1);
      weights[count] = weight;
      slopes[count++] = slope;
    }

    GridOptions options;
    int64_t size;
    T last;
    bool is_finite = true;
    int count = 0;
    int64_t pixels[4];
    T weights[4];
    T slopes[4];
  };
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_RESAMPLING_STENCIL_H_
