// Computes the stencil of a grid point for grid_sample: the pixels that the
// point reads, and their weights.

#ifndef CARDLESS_OPS_ATEN_RESAMPLING_STENCIL_H_
#define CARDLESS_OPS_ATEN_RESAMPLING_STENCIL_H_

#include <array>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/resampling/filters.h"
#include "ops/lib/resampling/axes.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The values of both enums are the integer codes of PyTorch's arguments.
enum class Interpolation : uint8_t { kLinear, kNearest, kCubic };
enum class PaddingMode : uint8_t { kZeros, kBorder, kReflection };

struct GridOptions {
  Interpolation interpolation;
  PaddingMode padding_mode;
  bool align_corners;
};

// The stencil of one point in an image of kDims dimensions. With kSlopes it
// also holds the derivative of each weight with respect to each coordinate.
template <typename T, int kDims, bool kSlopes>
struct Stencil {
  struct Tap {
    int64_t offset;
    T weight;
    T slopes[kSlopes ? kDims : 1];
  };

  // Computes the stencil of `point`, whose coordinates run from -1 to 1 across
  // `image` and start with the width.
  [[gnu::always_inline]] void Place(const GridOptions& options, Layout image,
                                    const T* point) {
    Projection along[kDims];
    bool is_inner = options.interpolation == Interpolation::kLinear;
#pragma GCC unroll 3
    for (int dim = 0; dim < kDims; ++dim) {
      along[dim] = Project(options, image.size(kDims + 1 - dim), point[dim]);
      is_inner &=
          (along[dim].position > 0) & (along[dim].position < along[dim].last);
    }
    if (is_inner) {
      Combine(image, [&](int dim) { return InnerLine(along[dim]); });
    } else {
      PlaceAnywhere(options, image, along);
    }
  }

  [[gnu::always_inline]] void ForEach(auto body) const {
    // Linear interpolation inside the image is the common case, so it is
    // unrolled.
    constexpr int kCorners = 1 << kDims;
    if (count == kCorners) {
#pragma GCC unroll 8
      for (int i = 0; i < kCorners; ++i) body(taps[i]);
    } else {
      for (int i = 0; i < count; ++i) body(taps[i]);
    }
  }

  // The initial value of the weighted sum. It is NaN for a 2-D point that is
  // not finite, because the CPU propagates that to the output.
  T bias;
  int count;
  Tap taps[kDims == 2 ? 4 * 4 : 2 * 2 * 2];

 private:
  // A coordinate in pixels, its derivative, and the last pixel's coordinate.
  struct Projection {
    T position;
    T slope;
    T last;
  };

  static Projection Project(const GridOptions& options, int64_t size,
                            T coordinate) {
    const auto last = static_cast<T>(size - 1);
    const T slope = (options.align_corners ? last : last + 1) / 2;
    return {(coordinate + 1) * slope - (options.align_corners ? T{0} : T{0.5}),
            slope, last};
  }

  // Sets the taps to the product of `line_of(dim)` over the dimensions.
  [[gnu::always_inline]] void Combine(Layout image, auto line_of) {
    int size = 1;
    taps[0] = {0, 1, {}};
    bias = 0;
#pragma GCC unroll 3
    for (int dim = 0; dim < kDims; ++dim) {
      const auto line = line_of(dim);
      const int64_t stride = image.stride(kDims + 1 - dim);
      // The loop counts down, so that the existing taps are overwritten last.
#pragma GCC unroll 2
      for (int i = line.count - 1; i >= 0; --i) {
#pragma GCC unroll 4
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

  [[gnu::noinline]] void PlaceAnywhere(const GridOptions& options, Layout image,
                                       const Projection* along) {
    Combine(image, [&](int dim) {
      return Line(options, image.size(kDims + 1 - dim), along[dim]);
    });
  }

  // What a Line comes to for linear interpolation between two pixels of the
  // image. Its constant count lets the compiler unroll Combine().
  struct InnerLine {
    explicit InnerLine(Projection at) {
      const auto base = static_cast<int64_t>(at.position);
      const T fraction = at.position - static_cast<T>(base);
      pixels = {base, base + 1};
      weights = {1 - fraction, fraction};
      slopes = {-at.slope, at.slope};
    }

    bool is_finite = true;
    int count = 2;
    std::array<int64_t, 2> pixels;
    std::array<T, 2> weights;
    std::array<T, 2> slopes;
  };

  // The stencil along a single dimension. It omits pixels outside the image.
  struct Line {
    Line(const GridOptions& options, int64_t size, Projection at)
        : options(options), size(size), last(at.last) {
      T slope = at.slope;
      T position = at.position;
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

    // Moves `position` into the image as the padding mode requires, and
    // multiplies `slope` by the derivative of that mapping.
    T Confine(T position, T& slope) const {
      if (options.padding_mode == PaddingMode::kZeros) return position;
      if (options.padding_mode == PaddingMode::kReflection &&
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
      // The index is limited again, because converting `last` to T may have
      // rounded it up.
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
