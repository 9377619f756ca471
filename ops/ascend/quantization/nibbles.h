// Packing of 4-bit values along the last dimension. The first value of a byte
// or a word is in its lowest bits.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_NIBBLES_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_NIBBLES_H_

#include <cstdint>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

inline constexpr int kInt4sPerWord = 8;

// Packs the low four bits of each byte of `codes`. Both tensors must be
// contiguous.
inline Tensor PackNibbles(Call call, Tensor packed, Tensor codes) {
  Launch(
      call,
      [](Run run, View<uint8_t> packed, View<const uint8_t> codes) {
        run.ForRanges(codes.numel() / 2, 2, [&](int64_t begin, int64_t end) {
          uint8_t* __restrict to = packed.data();
          const uint8_t* from = codes.data();
          for (int64_t i = begin; i < end; ++i)
            to[i] = (from[2 * i] & 15) | from[2 * i + 1] << 4;
        });
      },
      Writes(packed), Reads(codes));
  return packed;
}

// Returns the shape that `tensor` has once its int4 values are unpacked along
// `dim`.
inline Shape UnpackedSizes(Layout tensor, int dim = -1) {
  Shape sizes = tensor.sizes();
  if (tensor.dtype() == kCardlessI32) sizes[dim] *= kInt4sPerWord;
  return sizes;
}

// Unpacks the int4 values of an int32 tensor into int8. A tensor of any other
// dtype is returned unchanged.
inline Tensor UnpackInt4(Call call, Tensor packed) {
  if (packed.dtype() != kCardlessI32) return packed;
  const Tensor values = call.Temporary(kCardlessI8, UnpackedSizes(packed));
  Launch(
      call,
      [](Run run, View<int8_t> values, View<const int8_t> packed) {
        run.ForRanges(values.numel() / 2, 2, [&](int64_t begin, int64_t end) {
          int8_t* __restrict to = values.data();
          const int8_t* from = packed.data();
          for (int64_t i = begin; i < end; ++i) {
            to[2 * i] = static_cast<int8_t>(((from[i] & 15) ^ 8) - 8);
            to[2 * i + 1] = static_cast<int8_t>(from[i] >> 4);
          }
        });
      },
      Writes(values), Reads(call.Flatten(packed)));
  return values;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_NIBBLES_H_
