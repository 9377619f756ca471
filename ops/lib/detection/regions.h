// Pooling over regions of interest. A region is divided into bins, and each bin
// is a weighted mean of pixels. The weights are separable, so a `Pooling` type
// supplies them for one axis at a time, through these members:
//
//   // Returns false if the region is too large or not finite.
//   bool Weigh(double low, double high, int64_t bin, int64_t bins, Bin<T>& out)
//   // This is true if each bin reads its own channels.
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
  int64_t offset;  // The pixel's offset along the axis, in elements.
  T weight;
};

// The weighted pixels of one bin, along an axis of `size` pixels.
template <typename T>
struct Bin {
  // Pixels must arrive in ascending order, except that either of the last two
  // may repeat.
  void Add(int64_t pixel, T weight) {
    const int64_t offset = pixel * stride;
    for (int64_t i = std::max<int64_t>(count - 2, 0); i < count; ++i) {
      if (taps[i].offset == offset) return void(taps[i].weight += weight);
    }
    taps[count++] = {offset, weight};
  }

  // Makes the bin the plain mean of a range of pixels, which may be empty.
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

// The bins of one region along the dimension `dim`. They live in the kernel's
// scratch memory.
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
      if (capacity_ - used < size_) {  // Earlier bins keep their old block.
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

// Returns whether a region names an existing image, and fails the launch if
// not.
inline bool CheckImage(Run run, int64_t region, double image, int64_t images) {
  if (IsIndex(image, images)) return true;
  run.Fail(kCardlessIndexError, "region ", region, " of `rois` is in image ",
           image, ", but there are ", images);
  return false;
}

// Returns the stride in `images` between the pixels of two consecutive pooled
// channels.
int64_t ChannelStride(const auto& pooling, Layout pooled, Layout images) {
  return images.stride(1) *
         (pooling.is_position_sensitive ? pooled.size(2) * pooled.size(3) : 1);
}

// Calls `body<kChannels>(bin, plane, rows, columns)` for each bin of each block
// of kChannels channels. `bin` and `plane` are the offsets of the first channel
// in the contiguous `pooled` and in `images`. Each channel belongs to one
// thread, which visits the regions in order, so gradients accumulate
// deterministically.
template <typename T>
void ForEachBin(Run run, const auto& pooling, Layout pooled, Layout images,
                View<const double> rois, auto body) {
  // A block has enough channels to amortize the computation of a region's
  // weights, and few enough to stay in the cache.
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

// Pools the pixels of `planes` into one bin, or for kSpread adds the gradient
// of the bin to them. `pooled` and `planes` step along the channels.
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

// With kPool, pools the images `from` into a result of shape `sizes`. With
// kSpread, `from` is the gradient of that result, and this returns the gradient
// of images of shape `sizes`. Each row of `rois` is (image, x1, y1, x2, y2).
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
