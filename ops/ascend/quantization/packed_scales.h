// The format in which the card's matrix unit takes a scale and an offset. One
// int64 holds the top 19 bits of the float32 scale in its low word, a 9-bit
// signed offset from bit 37, and a flag in bit 46.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_PACKED_SCALES_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_PACKED_SCALES_H_

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

namespace packed_scales {
inline constexpr uint32_t kScaleMask = 0xffffe000;
inline constexpr int kOffsetShift = 37;
inline constexpr int64_t kOffsetMask = 511;
inline constexpr int64_t kSignedFlag = int64_t{1} << 46;

inline int64_t PackScale(float scale, bool rounds) {
  auto bits = std::bit_cast<uint32_t>(scale);
  if (rounds && scale == scale) bits += 0xfff + (bits >> 13 & 1);
  return (bits & kScaleMask) | kSignedFlag;
}

inline int64_t PackOffset(float offset) {
  const auto whole = static_cast<int64_t>(
      offset == offset ? __builtin_rintf(std::clamp(offset, -256.F, 255.F))
                       : 0);
  return (whole & kOffsetMask) << kOffsetShift;
}
}  // namespace packed_scales

// Writes `packed` and returns it. `scale` and the optional `offset` broadcast
// to its shape.
inline Tensor PackScales(Call call, Tensor packed, Tensor scale, Tensor offset,
                         bool rounds = false) {
  const auto flat = [&](Tensor tensor) {
    if (!tensor) return tensor;
    return call.Flatten(call.Cast(tensor, kCardlessF32).Expand(packed.sizes()));
  };
  Launch(
      call,
      [rounds](Run, View<int64_t> packed, View<const float> scale,
               View<const float> offset) {
        const int64_t count = packed.numel();
        int64_t* const words = packed.data();
        const float* const scales = scale.data();
        for (int64_t i = 0; i < count; ++i)
          words[i] = packed_scales::PackScale(scales[i], rounds);
        for (int64_t i = 0; offset && i < count; ++i)
          words[i] |= packed_scales::PackOffset(offset.data()[i]);
      },
      Writes(packed), Reads(flat(scale)), Reads(flat(offset)));
  return packed;
}

struct Scales {
  Tensor scale;
  Tensor offset;
};

// Returns the scale and the offset in float32. Only an int64 tensor is packed;
// any other dtype is a plain scale with no offset.
inline Scales UnpackScales(Call call, Tensor packed) {
  if (!packed || packed.dtype() != kCardlessI64)
    return {call.Cast(packed, kCardlessF32), {}};
  const Scales scales = {call.Temporary(kCardlessF32, packed.sizes()),
                         call.Temporary(kCardlessF32, packed.sizes())};
  Launch(
      call,
      [](Run, View<uint32_t> scale, View<float> offset,
         View<const int64_t> packed) {
        for (int64_t i = 0, count = packed.numel(); i < count; ++i) {
          const int64_t word = packed.data()[i];
          const int64_t bits =
              word >> packed_scales::kOffsetShift & packed_scales::kOffsetMask;
          scale.data()[i] = word & packed_scales::kScaleMask;
          offset.data()[i] = static_cast<float>((bits ^ 256) - 256);
        }
      },
      Writes(scales.scale), Writes(scales.offset), Reads(call.Flatten(packed)));
  return scales;
}

// Packs `scale` where the vendor does so for the caller, which drops the low 13
// bits of each float32. `offset` replaces any offset that `scale` already
// holds.
inline Tensor AsPackedScales(Call call, Tensor scale, Tensor offset) {
  if (scale.dtype() == kCardlessI64 && !offset) return scale;
  const Shape sizes = offset ? BroadcastShape(scale, offset) : scale.sizes();
  return PackScales(call, call.Temporary(kCardlessI64, sizes),
                    UnpackScales(call, scale).scale, offset);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_PACKED_SCALES_H_
