// The argument handling that torchvision's four region-of-interest pooling
// operators share.

#ifndef CARDLESS_OPS_TORCHVISION_POOLED_REGIONS_H_
#define CARDLESS_OPS_TORCHVISION_POOLED_REGIONS_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/detection/regions.h"  // IWYU pragma: export

namespace cardless {
inline namespace CARDLESS_ISA {

// Says whether an output channel reads one input channel, or one for each bin
// as the position-sensitive operators do.
enum class Channels : uint8_t { kOne, kOneForEachBin };

class PooledRegions {
 public:
  static PooledRegions Of(Call call, Channels channels, Tensor input,
                          Tensor rois, int64_t height, int64_t width) {
    AcceptRank(call, "input", input, 4);
    return {call, channels, "input", input, input.sizes(), rois, height, width};
  }

  static PooledRegions OfGradient(Call call, Channels channels, Tensor grad,
                                  const Shape& images, Tensor rois,
                                  int64_t height, int64_t width) {
    for (const int64_t size : images)
      call.Check(size >= 0, "the input cannot have had the shape ", images);
    const PooledRegions regions(call, channels, "grad", grad, images, rois,
                                height, width);
    AcceptShape(call, "grad", grad, regions.pooled_);
    return regions;
  }

  const Shape& pooled() const { return pooled_; }

  Tensor Pool(auto pooling) const {
    return TransferRegions(call_, Direction::kPool, pooling, from_, rois_,
                           pooled_);
  }
  Tensor Spread(auto pooling) const {
    return TransferRegions(call_, Direction::kSpread, pooling, from_, rois_,
                           images_);
  }

  // Checks a tensor of indices that the forward operator returned, with one
  // element for each bin, and returns it contiguous.
  Tensor AcceptIndices(const char* name, Tensor indices) const {
    AcceptDtypes(call_, name, indices, kIntIndex);
    AcceptShape(call_, name, indices, pooled_);
    return Packed(call_, indices, kCardlessI32);
  }

  // Returns the input channel of each bin, for the position-sensitive
  // operators.
  Tensor ChannelMapping() const {
    const Tensor mapping = call_.Temporary(kCardlessI32, pooled_);
    Launch(
        call_,
        [channels = images_[1]](Run, View<int32_t> mapping) {
          for (int64_t i = 0; i < mapping.size(0); ++i) {
            for (int32_t channel = 0; channel < channels; ++channel)
              mapping.data()[i * channels + channel] = channel;
          }
        },
        Writes(mapping));
    return mapping;
  }

  // Queues a check that `given` equals ChannelMapping(). The backward kernel
  // divides the channels among its threads by that mapping, so it supports no
  // other.
  void AcceptChannelMapping(Tensor given) const {
    Launch(
        call_,
        [channels = images_[1]](Run run, View<const int32_t> mapping) {
          bool is_same = true;
          for (int64_t i = 0; i < mapping.size(0); ++i) {
            for (int32_t channel = 0; channel < channels; ++channel)
              is_same &= mapping.data()[i * channels + channel] == channel;
          }
          if (!is_same) {
            run.Fail(kCardlessRuntimeError,
                     "`channel_mapping` is not what the forward op gave");
          }
        },
        Reads(AcceptIndices("channel_mapping", given)));
  }

 private:
  PooledRegions(Call call, Channels channels, const char* name, Tensor from,
                const Shape& images, Tensor rois, int64_t height, int64_t width)
      : call_(call), from_(from), rois_(rois), images_(images) {
    AcceptDtypes(call, name, from, kFloats);
    AcceptDtypeOf(call, "rois", rois, name, from);
    AcceptBoxes(call, "rois", rois, 5);
    AcceptRange(call, "pooled_height", height, 1, INT32_MAX);
    AcceptRange(call, "pooled_width", width, 1, INT32_MAX);
    AcceptRange(call, "channels", images[1], 0, INT32_MAX);
    const int64_t shared = channels == Channels::kOne ? 1 : height * width;
    call.Check(images[1] % shared == 0, "the input has ", images[1],
               " channels, but needs a multiple of the ", shared, " bins");
    pooled_ = {rois.size(0), images[1] / shared, height, width};
  }

  Call call_;
  Tensor from_;
  Tensor rois_;
  Shape images_;
  Shape pooled_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_TORCHVISION_POOLED_REGIONS_H_
