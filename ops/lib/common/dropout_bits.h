// A dropout mask that can be recomputed from a generator's seed and offset.

#ifndef CARDLESS_OPS_LIB_COMMON_DROPOUT_BITS_H_
#define CARDLESS_OPS_LIB_COMMON_DROPOUT_BITS_H_

#include <cstdint>

#include "core/plugin/call.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The state of a generator, in the form that the vendor's dropout operators
// take and return.
struct RandomState {
  // Returns the state of the device's generator, and advances that generator.
  static RandomState Reserve(Call call) {
    RandomState state;
    Checked(host->reserve_random(call.abi(), &state.seed, &state.offset));
    return state;
  }

  int64_t seed = 0;
  int64_t offset = 0;
};

// Decides whether dropout keeps an element by hashing the state and the
// element's index. Attention therefore stores no mask, and still agrees with a
// mask that another operator made from the same state.
class DropoutBits {
 public:
  DropoutBits(RandomState state, double probability)
      : low_(Mix(Fold(state.seed) + Mix(Fold(state.offset)))),
        high_(Mix(Fold(state.offset) ^ Mix(Fold(state.seed) + kGolden))),
        least_kept_(static_cast<uint32_t>(probability * 0x1p31)) {}

  bool Keeps(uint64_t index) const {
    return Mix(Mix(Fold(index) + low_) ^ high_) >> 1 >= least_kept_;
  }

 private:
  static constexpr uint32_t kGolden = 0x9e3779b9;

  static uint32_t Fold(uint64_t x) {
    return static_cast<uint32_t>(x) + static_cast<uint32_t>(x >> 32) * kGolden;
  }

  // This is the finalizer of MurmurHash3.
  static uint32_t Mix(uint32_t x) {
    x = (x ^ x >> 16) * 0x85ebca6b;
    x = (x ^ x >> 13) * 0xc2b2ae35;
    return x ^ x >> 16;
  }

  uint32_t low_;
  uint32_t high_;
  // The threshold is compared with 31 bits of the hash, so that a probability
  // of 1 can exceed every hash.
  uint32_t least_kept_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_DROPOUT_BITS_H_
