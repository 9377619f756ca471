// The vendor's dropout masks. A mask is a uint8 tensor with one bit or one byte
// per element, which is set if the element is kept.

#ifndef CARDLESS_OPS_ASCEND_RANDOM_DROPOUT_MASK_H_
#define CARDLESS_OPS_ASCEND_RANDOM_DROPOUT_MASK_H_

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "core/plugin/kernel.h"
#include "ops/lib/common/dropout_bits.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

inline void AcceptProbability(Call call, double p) {
  call.Check(p >= 0 && p <= 1,
             "dropout probability has to be between 0 and 1, but got ", p);
}

// Rounds `count` up to the multiple of 128 elements to which the card pads a
// mask.
inline int64_t PaddedCount(int64_t count) { return (count + 127) / 128 * 128; }

// Draws the bytes [begin, end) of a mask for `count` elements. It takes a byte
// for each element first, since the compiler can vectorise that loop.
template <int kPerByte>
void DrawBytes(DropoutBits bits, int64_t count, uint8_t* mask, int64_t begin,
               int64_t end) {
  constexpr int64_t kElements = 1024;
  uint8_t kept[kElements];
  for (; begin < end; begin += kElements / kPerByte) {
    const int64_t bytes = std::min(kElements / kPerByte, end - begin);
    const int64_t first = begin * kPerByte;
    const int64_t used =
        std::clamp<int64_t>(count - first, 0, bytes * kPerByte);
    for (int64_t i = 0; i < used; ++i) kept[i] = bits.Keeps(first + i);
    std::fill(kept + used, kept + bytes * kPerByte, 0);
    for (int64_t i = 0; i < bytes; ++i) {
      uint64_t word = 0;
      std::memcpy(&word, kept + i * kPerByte, kPerByte);
      // The product has the lowest bit of each byte in its top byte.
      mask[begin + i] = word * 0x0102040810204080 >> 56;
    }
  }
}

// Draws the contiguous `mask` for `count` elements, and returns it. Each byte
// holds kPerByte elements, starting at its lowest bit. The padding is zero.
template <int kPerByte>
Tensor DrawMask(Call call, Tensor mask, int64_t count, double p,
                RandomState state) {
  AcceptProbability(call, p);
  Launch(
      call,
      [count, bits = DropoutBits(state, p)](Run run, View<uint8_t> mask) {
        run.ForRanges(mask.numel(), kPerByte, [&](int64_t begin, int64_t end) {
          DrawBytes<kPerByte>(bits, count, mask.data(), begin, end);
        });
      },
      Writes(mask));
  return mask;
}

inline Tensor DrawBitMask(Call call, int result, int64_t count, double p,
                          RandomState state) {
  return DrawMask<8>(call,
                     call.Result(result, kCardlessU8, {PaddedCount(count) / 8}),
                     count, p, state);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_RANDOM_DROPOUT_MASK_H_
