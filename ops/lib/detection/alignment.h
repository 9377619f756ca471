#ifndef CARDLESS_OPS_LIB_DETECTION_ALIGNMENT_H_
#define CARDLESS_OPS_LIB_DETECTION_ALIGNMENT_H_

#include <algorithm>
#include <cstdint>

#include "ops/lib/detection/regions.h"  // IWYU pragma: export

namespace cardless {
inline namespace CARDLESS_ISA {

// The pooling of RoIAlign, in which each bin is the mean of a grid of bilinear
// samples. See regions.h.
struct Alignment {
  static constexpr int kMostSamples = 1 << 16;

  // Coordinates are computed in T and in torchvision's order of operations,
  // because their last bit can decide the size of the grid, and whether a
  // sample on the border counts.
  template <typename T>
  bool Weigh(double low, double high, int64_t index, int64_t count,
             Bin<T>& bin) const {
    const auto scaled = [&](double place) {
      return static_cast<T>(place) * static_cast<T>(scale) -
             static_cast<T>(aligned ? 0.5 : 0);
    };
    T length = scaled(high + last_pixel) - scaled(low);
    if (!aligned) length = std::max<T>(length, 1);
    length /= static_cast<T>(count);
    const T start = scaled(low) + static_cast<T>(index) * length;
    const auto grid = static_cast<T>(samples > 0 ? static_cast<double>(samples)
                                                 : __builtin_ceil(length));
    if (!__builtin_isfinite(start) || grid > kMostSamples) return false;
    // With no samples, torchvision gives NaN only in the position-sensitive
    // variant.
    bin.divisor = is_position_sensitive ? grid : std::max<T>(grid, 1);
    if (bin.size == 0) return true;
    for (int i = 0; i < grid; ++i) {
      const T step = static_cast<T>(i) + static_cast<T>(0.5);
      // Bin::Add() needs ascending pixels, even if the corners are swapped.
      const T place = start + (length < 0 ? grid - step : step) * length / grid;
      if (place < -1 || place > static_cast<T>(bin.size)) continue;
      const double inside =
          std::clamp<double>(place, 0, static_cast<double>(bin.size - 1));
      const auto pixel = static_cast<int64_t>(inside);
      const auto next = static_cast<T>(inside - static_cast<double>(pixel));
      bin.Add(pixel, 1 - next);
      if (next > 0) bin.Add(pixel + 1, next);
    }
    return true;
  }

  double scale;
  int64_t samples;        // Per bin and axis. If not positive, one per pixel.
  bool aligned;           // Whether integer coordinates are pixel corners.
  double last_pixel = 0;  // This is 1 if a region includes its far corner.
  bool is_position_sensitive = false;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_DETECTION_ALIGNMENT_H_
