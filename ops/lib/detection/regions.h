// Pooling of regions of interest. A region is cut into bins, and a bin is a
// weighted mean of pixels. The weights are products of one for each axis, which
// a `Pooling` gives:
//
//   // False if the region is too large or not finite.
//   bool Weigh(double low, double high, int64_t bin, int64_t bins, Bin<T>& out)
//   // Whether each bin has channels of its own.
//   bool is_position_sensitive

#ifndef CARDLESS_OPS_LIB_DETECTION_REGIONS_H_
#define CARDLESS_OPS_LIB_DETECTION_REGIONS_H_

#include <algorithm>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/detection/boxes.h"

namespace cardless {
inline namespace CARDLESS_ISA {

template <typename T>
struct Tap {
  int64_t offset;  // In elements.
  T weight;
};

// The pixels of one bin along an axis that has `size`.
template <typename T>
struct Bin {
  // A pixel is one of the last two, or comes after them.
  void Add(int64_t pixel, T weight) {
    const int64_t offset = pixel * stride;
    for (int64_t i = std::max<int64_t>(count - 2, 0); i < count; ++i) {
      if (taps[i].offset == offset) return void(taps[i].weight += weight);
    }
    taps[count++] = {offset, weight};
  }

  // Whole pixels, which may be none.
  void Average(int64_t first, int64_t last_plus_one) {
    for (int64_t pixel = first; pixel < last_plus_one; ++pixel) Add(pixel, 1);
    divisor = static_cast<T>(std::max<int64_t>(last_plus_one - first, 1));
  }

  const Tap<T>* begin() const { return taps; }
  const Tap<T>* end() const { return taps + count; }

  int64_t size;
  int64_t stride;
  Tap<T>* taps;
  int64_t count = 0;
  T divisor = 1;
};

// The bins of a region along the dimension `dim`, in a range's scratch memory.
template <typename T>
class Bins {
 public:
  Bins(Run run, int dim, Layout pooled, Layout images)
      : run_(run),
        count_(pooled.size(dim)),
        size_(images.size(dim)),
        stride_(images.stride(dim)),
        bins_(run.Scratch<Bin<T>>(count_)) {}

  const Bin<T>& operator[](int64_t i) const { return bins_[i]; }

  bool Cover(const auto& pooling, double low, double high) {
    int64_t used = 0;
    for (int64_t i = 0; i < count_; ++i) {
      if (capacity_ - used < size_) {  // Earlier bins keep the old memory.
        capacity_ = 2 * std::max(capacity_, size_);
        taps_ = run_.Scratch<Tap<T>>(capacity_);
        used = 0;
      }
      bins_[i] = {size_, stride_, taps_ + used};
      if (!pooling.Weigh(low, high, i, count_, bins_[i])) return false;
      used += bins_[i].count;
    }
    return true;
  }

  bool empty() const {
    return std::all_of(bins_, bins_ + count_,
                       [](const Bin<T>& bin) { return bin.count == 0; });
  }

 private:
  Run run_;
  int64_t count_;
  int64_t size_;
  int64_t stride_;
  Bin<T>* bins_;
  Tap<T>* taps_ = nullptr;
  int64_t capacity_ = 0;
};

// Fails the launch unless that row of `rois` names one of the images.
inline bool CheckImage(Run run, int64_t region, double image, int64_t images) {
  if (IsIndex(image, images)) return true;
  run.Fail(kCardlessIndexError, "region ", region, " of `rois` is in image ",
           image, ", but there are ", images);
  return false;
}

// From one pooled channel's pixels to the next one's.
int64_t ChannelStride(const auto& pooling, Layout pooled, Layout images) {
  return images.stride(1) *
         (pooling.is_position_sensitive ? pooled.size(2) * pooled.size(3) : 1);
}

// Calls `body<kChannels>(bin, plane, rows, columns)` for one bin of so many
// channels. The first channel's bin and plane are given as offsets, into the
// contiguous `pooled` and into `images`. Only one thread sees a channel, and it
// takes the regions in order.
template <typename T>
void ForEachBin(Run run, const auto& pooling, Layout pooled, Layout images,
                View<const double> rois, auto body) {
  // Enough to pay for a region's weights, and few enough to stay in the cache.
  static constexpr int kBlock = 8;
  if (pooled.numel() == 0) return;
  const int64_t channels = pooled.size(1);
  const int64_t height = pooled.size(2);
  const int64_t width = pooled.size(3);
  const int64_t per_channel = ChannelStride(pooling, pooled, images);
  const int64_t per_bin = pooling.is_position_sensitive ? images.stride(1) : 0;
  const int64_t cost = 16 * pooled.numel() / channels * kBlock;
  run.ForRanges(
      (channels + kBlock - 1) / kBlock, cost, [&](int64_t begin, int64_t end) {
        Bins<T> rows(run, 2, pooled, images);
        Bins<T> columns(run, 3, pooled, images);
        const auto visit = [&]<int kChannels>(int64_t bin, int64_t plane) {
          for (int64_t y = 0; y < height; ++y) {
            for (int64_t x = 0; x < width; ++x, ++bin, plane += per_bin)
              body.template operator()<kChannels>(bin, plane, rows[y],
                                                  columns[x]);
          }
        };
        for (int64_t first = begin * kBlock; first < end * kBlock;
             first += kBlock) {
          for (int64_t i = 0; i < rois.size(0); ++i) {
            const Row<const double> roi = rois.row(i);
            if (!columns.Cover(pooling, roi[1], roi[3]) ||
                !rows.Cover(pooling, roi[2], roi[4])) {
              return run.Fail(kCardlessRuntimeError, "region ", i,
                              " of `rois` is too large or not finite");
            }
            const bool is_seen = !rows.empty() && !columns.empty();
            if (is_seen && !CheckImage(run, i, roi[0], images.size(0))) return;
            const int64_t bins = i * channels * height * width;
            const int64_t image =
                is_seen ? static_cast<int64_t>(roi[0]) * images.stride(0) : 0;
            if (first + kBlock <= channels) {
              visit.template operator()<kBlock>(bins + first * height * width,
                                                image + first * per_channel);
            } else {
              for (int64_t channel = first; channel < channels; ++channel)
                visit.template operator()<1>(bins + channel * height * width,
                                             image + channel * per_channel);
            }
          }
        }
      });
}

enum class Direction : uint8_t { kPool, kSpread };

// One bin of `pooled` from those pixels of `planes`, or the transpose of that.
// Both run along the channels.
template <int kChannels, typename T>
void Transfer(Direction direction, Row<T> pooled, Row<T> planes,
              const Bin<T>& rows, const Bin<T>& columns) {
  const auto for_each_pixel = [&](auto body) {
    for (const Tap<T> y : rows) {
      for (const Tap<T> x : columns) {
        const Row<T> pixel = {planes.data + y.offset + x.offset, planes.stride};
#pragma GCC unroll 8
        for (int c = 0; c < kChannels; ++c)
          body(c, pixel[c], y.weight * x.weight);
      }
    }
  };
  const T divisor = rows.divisor * columns.divisor;
  T values[kChannels] = {};
  if (direction == Direction::kPool) {
    for_each_pixel([&](int c, T pixel, T by) { values[c] += by * pixel; });
    for (int c = 0; c < kChannels; ++c) pooled[c] = values[c] / divisor;
  } else {
    for (int c = 0; c < kChannels; ++c) values[c] = pooled[c] / divisor;
    for_each_pixel([&](int c, T& pixel, T by) { pixel += by * values[c]; });
  }
}

// Pools the images `from` to these `sizes`, or spreads the gradient `from` over
// images of those. The rows of `rois` are an image's index, x1, y1, x2, y2.
template <typename Pooling>
Tensor TransferRegions(Call call, Direction direction, Pooling pooling,
                       Tensor from, Tensor rois, const Shape& sizes) {
  const Dtype type = LaneType(from.dtype());
  const Tensor to = call.Temporary(type, sizes);
  call.Dispatch<kWideFloats>(type, [&]<typename T>() {
    Launch(
        call,
        [=](Run run, View<T> to, View<T> from, View<const double> rois) {
          const View<T> pooled = direction == Direction::kPool ? to : from;
          const View<T> images = direction == Direction::kPool ? from : to;
          if (direction == Direction::kSpread)
            std::fill_n(images.data(), images.numel(), 0);
          const int64_t bins = pooled.size(2) * pooled.size(3);
          const int64_t stride = ChannelStride(pooling, pooled, images);
          ForEachBin<T>(
              run, pooling, pooled, images, rois,
              [&]<int kChannels>(int64_t bin, int64_t plane, const Bin<T>& rows,
                                 const Bin<T>& columns) {
                Transfer<kChannels, T>(direction, {pooled.data() + bin, bins},
                                       {images.data() + plane, stride}, rows,
                                       columns);
              });
        },
        Writes(to),
        Reads(direction == Direction::kPool ? call.Cast(from, type)
                                            : Packed(call, from, type)),
        Reads(AsDoubles(call, rois)));
  });
  return call.Cast(to, from.dtype());
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_DETECTION_REGIONS_H_
