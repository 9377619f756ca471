// The vendor's dropout masks. A mask is a uint8 tensor with one bit or one byte
// per element, which is set if the element is kept.

#ifndef CARDLESS_OPS_ASCEND_RANDOM_DROPOUT_MASK_H_
#define CARDLESS_OPS_ASCEND_RANDOM_DROPOUT_MASK_H_

#include <cstdint>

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

// Draws the contiguous `mask` for `count` elements, and returns it. Each byte
// holds kPerByte elements, starting at its lowest bit. The padding is zero.
template <int kPerByte>
Tensor DrawMask(Call call, Tensor mask, int64_t count, double p,
                RandomState state) {
  AcceptProbability(call, p);
  Launch(
      call,
      [count, bits = DropoutBits(state, p)](Run run, View<uint8_t> mask) {
        run.ForEach(mask.numel(), kPerByte,
                    [&, bytes = mask.data()](int64_t i) {
                      int byte = 0;
                      for (int bit = 0; bit < kPerByte; ++bit) {
                        const int64_t index = i * kPerByte + bit;
                        byte |= (index < count && bits.Keeps(index)) << bit;
                      }
                      bytes[i] = static_cast<uint8_t>(byte);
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
