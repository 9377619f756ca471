// Copies the part of an image that a convolution reads, with zeros around it.

#ifndef CARDLESS_OPS_ATEN_CONVOLUTION_PADDING_H_
#define CARDLESS_OPS_ATEN_CONVOLUTION_PADDING_H_

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/plugin/kernel.h"
#include "ops/aten/convolution/phases.h"
#include "ops/lib/common/memory_format.h"

namespace cardless {
inline namespace CARDLESS_ISA {

inline bool IsInside(const Box& box, Layout image) {
  for (int dim = 0; dim < kSpatial; ++dim) {
    if (box[dim].Within({0, image.size(2 + dim)}) != box[dim]) return false;
  }
  return true;
}

// Fills one slab of `padded`, which is one row of each channel of one sample.
// The rows of `image` are contiguous in the same way as those of `padded`.
inline void PadSlab(View<std::byte> padded, View<const std::byte> image,
                    const Box& box, int64_t slab) {
  const int64_t bytes = SizeOf(image.dtype());
  const int64_t slab_bytes = padded.size(1) * padded.size(4) * bytes;
  std::byte* to = padded.data() + slab * slab_bytes;
  const int64_t h = box[1].begin + slab % padded.size(3);
  const int64_t plane = slab / padded.size(3);
  const int64_t d = box[0].begin + plane % padded.size(2);
  const Box all = BoxOf(image);
  const Extent row = box[2].Within(all[2]);
  std::memset(to, 0, slab_bytes);
  if (!all[0].Holds(d) || !all[1].Holds(h) || row.size() == 0) return;

  const int64_t step = padded.stride(4) * bytes;
  to += (row.begin - box[2].begin) * step;
  const std::byte* from =
      image.data() +
      (plane / padded.size(2) * image.stride(0) + d * image.stride(2) +
       h * image.stride(3) + row.begin * image.stride(4)) *
          bytes;
  const int64_t to_pitch = padded.stride(1) * bytes;
  const int64_t from_pitch = image.stride(1) * bytes;
  for (int64_t left = padded.size(1) / padded.stride(4); left > 0;
       --left, to += to_pitch, from += from_pitch) {
    std::memcpy(to, from, row.size() * step);
  }
}

// Returns the positions `box` of a 3-D image, which may reach beyond its edges.
inline Tensor Padded(Call call, Tensor image, const Box& box,
                     bool has_channels_last) {
  if (IsInside(box, image)) {
    for (int dim = 0; dim < kSpatial; ++dim)
      image = image.Narrow(2 + dim, box[dim].begin, box[dim].size());
    return image;
  }
  // Even separate channels lie inside the rows, so that the thread that pads
  // some rows is also the one that convolves them.
  const Shape sizes = image.sizes().First(2) + SizesOf(box);
  Shape strides = ChannelsLastStrides(sizes);
  if (!has_channels_last) {
    strides[1] = sizes[4];
    strides[4] = 1;
  }
  const Tensor padded = call.Temporary(image.dtype(), sizes, strides);
  if (padded.numel() == 0) return padded;
  if ((image.size(4) > 1 && image.stride(4) != strides[4]) ||
      (has_channels_last && image.size(1) > 1 && image.stride(1) != 1)) {
    image = call.Copy(
        call.Temporary(
            image.dtype(), image.sizes(),
            has_channels_last ? ChannelsLastStrides(image.sizes()) : Shape()),
        image);
  }
  const auto kernel = [box](Run run, View<std::byte> padded,
                            View<const std::byte> image) {
    run.ForEach(padded.size(0) * padded.size(2) * padded.size(3),
                padded.size(1) * padded.size(4),
                [&](int64_t slab) { PadSlab(padded, image, box, slab); });
  };
  Launch(call, kernel, Writes(padded), Reads(image));
  return padded;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_CONVOLUTION_PADDING_H_
