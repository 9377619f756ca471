// torchvision's RoI max pooling. Each bin gives its greatest pixel. NaNs are
// ignored, and an empty bin gives 0.

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "ops/torchvision/pixel_spans.h"
#include "ops/torchvision/pooled_regions.h"

namespace cardless {
namespace {

constexpr int32_t kNoPixel = -1;

// Finds the maximum of one bin for kChannels channels, and stores it in
// `values` and its position in `places`. All three Rows run along the channels.
template <int kChannels, typename T>
void FindGreatest(Row<T> values, Row<int32_t> places, Row<const T> planes,
                  const Bin<T>& rows, const Bin<T>& columns) {
  // Vectors avoid branches, which would be unpredictable here. Every supported
  // ISA has vectors of 16 bytes.
  constexpr int kLanes = std::min<int>(kChannels, 16 / sizeof(T));
  using Pixels [[gnu::vector_size(kLanes * sizeof(T))]] = T;
  using Place = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
  using Places [[gnu::vector_size(kLanes * sizeof(T))]] = Place;
  const T least = rows.count == 0 || columns.count == 0 ? 0 : -__FLT_MAX__;
  Pixels greatest[kChannels / kLanes];
  Places where[kChannels / kLanes];
  for (int i = 0; i < kChannels / kLanes; ++i) {
    greatest[i] = Pixels{} + least;
    where[i] = Places{} + kNoPixel;
  }
  for (const Tap<T> y : rows) {
    for (const Tap<T> x : columns) {
      const auto place = static_cast<Place>(y.offset + x.offset);
      const Row<const T> pixel = {planes.data + place, planes.stride};
#pragma GCC unroll 4
      for (int i = 0; i < kChannels / kLanes; ++i) {
        Pixels next = {};
#pragma GCC unroll 4
        for (int lane = 0; lane < kLanes; ++lane)
          next[lane] = pixel[i * kLanes + lane];
        where[i] = next > greatest[i] ? Places{} + place : where[i];
        greatest[i] = next > greatest[i] ? next : greatest[i];
      }
    }
  }
  for (int c = 0; c < kChannels; ++c) {
    values[c] = greatest[c / kLanes][c % kLanes];
    places[c] = static_cast<int32_t>(where[c / kLanes][c % kLanes]);
  }
}

struct RoiPool {
  static constexpr auto kOp = "torchvision::roi_pool";
  static constexpr auto kSignature =
      "extern (Tensor input, Tensor rois, float spatial_scale, "
      "SymInt pooled_height, SymInt pooled_width) -> (Tensor, Tensor)";

  static std::array<Tensor, 2> Plan(Call call, Tensor input, Tensor rois,
                                    double scale, int64_t height,
                                    int64_t width) {
    const Shape shape =
        PooledRegions::Of(call, Channels::kOne, input, rois, height, width)
            .pooled();
    call.Check(input.size(2) * input.size(3) <= INT32_MAX,
               "`input` has more pixels than an int32 `argmax` can count");
    const Dtype type = LaneType(input.dtype());
    const Tensor pooled = call.Temporary(type, shape);
    const Tensor argmax = call.Result(1, kCardlessI32, shape);
    call.Dispatch<kWideFloats>(type, [&]<typename T>() {
      Launch(
          call,
          [scale](Run run, View<T> pooled, View<int32_t> argmax,
                  View<const T> images, View<const double> rois) {
            const int64_t bins = pooled.size(2) * pooled.size(3);
            const int64_t plane = images.stride(1);
            ForEachBin<T>(
                run, PixelSpans{.scale = scale, .last_pixel = 1}, pooled,
                images, rois,
                [&]<int kChannels>(int64_t bin, int64_t pixel,
                                   const Bin<T>& rows, const Bin<T>& columns) {
                  FindGreatest<kChannels, T>(
                      {pooled.data() + bin, bins}, {argmax.data() + bin, bins},
                      {images.data() + pixel, plane}, rows, columns);
                });
          },
          Writes(pooled), Writes(argmax), Reads(Packed(call, input, type)),
          Reads(AsDoubles(call, rois)));
    });
    return {call.Cast(pooled, input.dtype()), argmax};
  }
};

// `argmax` already gives the position of each maximum, so `spatial_scale` is
// not needed.
struct RoiPoolBackward {
  static constexpr auto kOp = "torchvision::_roi_pool_backward";
  static constexpr auto kSignature =
      "extern (Tensor grad, Tensor rois, Tensor argmax, float spatial_scale, "
      "SymInt pooled_height, SymInt pooled_width, SymInt batch_size, "
      "SymInt channels, SymInt height, SymInt width) -> Tensor";

  template <typename T>
  static void SpreadChannel(Run run, int64_t channel, View<T> images,
                            View<const T> grad, View<const int32_t> argmax,
                            View<const double> rois) {
    const int64_t pixels = images.size(2) * images.size(3);
    const int64_t bins = grad.size(2) * grad.size(3);
    for (int64_t image = 0; pixels > 0 && image < images.size(0); ++image)
      std::fill_n(images.Slice(image, 1) + channel * pixels, pixels, 0);
    for (int64_t i = 0; i < rois.size(0); ++i) {
      const int64_t first = (i * grad.size(1) + channel) * bins;
      const int32_t* places = argmax.data() + first;
      if (std::count(places, places + bins, kNoPixel) == bins) continue;
      const double image = rois.row(i)[0];
      if (!CheckImage(run, i, image, images.size(0))) return;
      T* plane =
          images.Slice(static_cast<int64_t>(image), 1) + channel * pixels;
      for (int64_t bin = 0; bin < bins; ++bin) {
        if (places[bin] == kNoPixel) continue;
        if (places[bin] < 0 || places[bin] >= pixels) {
          return run.Fail(kCardlessIndexError, "`argmax` has ", places[bin],
                          ", but an image has ", pixels, " pixels");
        }
        plane[places[bin]] += grad.data()[first + bin];
      }
    }
  }

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, grad);
    CARDLESS_ARGUMENT(Tensor, rois);
    CARDLESS_ARGUMENT(Tensor, argmax);
    CARDLESS_ARGUMENT(double, spatial_scale);
    CARDLESS_ARGUMENT(int64_t, pooled_height);
    CARDLESS_ARGUMENT(int64_t, pooled_width);
    CARDLESS_ARGUMENT(int64_t, batch_size);
    CARDLESS_ARGUMENT(int64_t, channels);
    CARDLESS_ARGUMENT(int64_t, height);
    CARDLESS_ARGUMENT(int64_t, width);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    const Tensor places = PooledRegions::OfGradient(
                              call, Channels::kOne, in.grad,
                              {in.batch_size, in.channels, in.height, in.width},
                              in.rois, in.pooled_height, in.pooled_width)
                              .AcceptIndices("argmax", in.argmax);
    const Dtype type = LaneType(in.grad.dtype());
    const Tensor images =
        call.Temporary(type, {in.batch_size, in.channels, in.height, in.width});
    if (images.numel() == 0 && in.grad.numel() == 0)
      return call.Cast(images, in.grad.dtype());
    const int64_t cost = in.batch_size * in.height * in.width +
                         in.rois.size(0) * in.pooled_height * in.pooled_width;
    call.Dispatch<kWideFloats>(type, [&]<typename T>() {
      Launch(
          call,
          [channels = in.channels, cost](Run run, auto... views) {
            run.ForEach(channels, cost, [&](int64_t channel) {
              SpreadChannel<T>(run, channel, views...);
            });
          },
          Writes(images), Reads(Packed(call, in.grad, type)), Reads(places),
          Reads(AsDoubles(call, in.rois)));
    });
    return call.Cast(images, in.grad.dtype());
  }
};

}  // namespace

CARDLESS_EXPORT(RoiPool, RoiPoolBackward);

}  // namespace cardless
