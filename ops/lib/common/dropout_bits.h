#ifndef CARDLESS_OPS_LIB_COMMON_DROPOUT_BITS_H_
#define CARDLESS_OPS_LIB_COMMON_DROPOUT_BITS_H_

#include <cstdint>

#include "core/plugin/call.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// A generator's state, as the vendor's dropout takes and returns it.
struct RandomState {
  // The device's own, which then advances.
  static RandomState Reserve(Call call) {
    RandomState state;
    Checked(host->reserve_random(call.abi(), &state.seed, &state.offset));
    return state;
  }

  int64_t seed = 0;
  int64_t offset = 0;
};

// What dropout keeps: a hash of the state and the element's index. So attention
// stores no mask, and yet agrees with one that was made for the same state.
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

  // MurmurHash3's finaliser.
  static uint32_t Mix(uint32_t x) {
    x = (x ^ x >> 16) * 0x85ebca6b;
    x = (x ^ x >> 13) * 0xc2b2ae35;
    return x ^ x >> 16;
  }

  uint32_t low_;
  uint32_t high_;
  uint32_t least_kept_;  // Of 31 bits, so that it can be past them all.
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_DROPOUT_BITS_H_
