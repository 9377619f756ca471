// The vendor's dropout masks. They are uint8, and hold a bit or a byte for each
// element, which is set if that is kept.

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

// How many elements a mask that is padded has room for.
inline int64_t PaddedCount(int64_t count) { return (count + 127) / 128 * 128; }

// Fills the contiguous `mask` for `count` elements, kPerByte to a byte from the
// lowest bit up, and then with zeros. Returns it.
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
