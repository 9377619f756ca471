// Divides a region of interest into bins of whole pixels, as roi_pool and
// ps_roi_pool do.

#ifndef CARDLESS_OPS_TORCHVISION_PIXEL_SPANS_H_
#define CARDLESS_OPS_TORCHVISION_PIXEL_SPANS_H_

#include <algorithm>
#include <cstdint>

#include "ops/lib/detection/regions.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct PixelSpans {
  // The borders are computed in T, because the last bit can decide whether a
  // pixel belongs to a bin.
  template <typename T>
  bool Weigh(double low, double high, int64_t index, int64_t count,
             Bin<T>& bin) const {
    const auto pixel = [&](double place) {
      return __builtin_round(static_cast<T>(place) * static_cast<T>(scale));
    };
    const double start = pixel(low);
    const T length =
        static_cast<T>(std::max(pixel(high) - start + last_pixel, 1.0)) /
        static_cast<T>(count);
    if (!__builtin_isfinite(start) || !__builtin_isfinite(length)) return false;
    const auto limit =
        static_cast<double>(std::max<int64_t>(bin.size - margin, 0));
    const auto border = [&](double place) {
      return static_cast<int64_t>(std::clamp(start + place, 0.0, limit));
    };
    bin.Average(border(__builtin_floor(static_cast<T>(index) * length)),
                border(__builtin_ceil(static_cast<T>(index + 1) * length)));
    return true;
  }

  double scale;
  // This is 1 if a region includes its far corner, and otherwise 0.
  double last_pixel = 0;
  // The number of pixels at the far end of an axis that belong to no bin.
  int64_t margin = 0;
  bool is_position_sensitive = false;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_TORCHVISION_PIXEL_SPANS_H_
