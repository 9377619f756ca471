// The random words of a launch: Philox 4x32-10, after Salmon et al. (2011),
// with the layout of PyTorch's engine.

#ifndef CARDLESS_CORE_LAUNCH_NATIVE_PHILOX_H_
#define CARDLESS_CORE_LAUNCH_NATIVE_PHILOX_H_

#include <cstdint>

#include "core/plugin/target.h"

namespace cardless::launch {
inline namespace CARDLESS_ISA {

// Writes the four words of each of kCount subsequences, from `first` on. The
// loops run across the subsequences, so that they are vectorized.
template <int kCount>
void PhiloxBlocks(uint64_t seed, uint64_t counter, uint64_t first,
                  uint32_t* words) {
  uint32_t state[4][kCount];
  for (int i = 0; i < kCount; ++i) {
    state[0][i] = counter;
    state[1][i] = counter >> 32;
    state[2][i] = first + i;
    state[3][i] = (first + i) >> 32;
  }
  uint32_t low_key = seed;
  uint32_t high_key = seed >> 32;
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round) {
    for (int i = 0; i < kCount; ++i) {
      const uint64_t a = uint64_t{state[0][i]} * 0xd2511f53;
      const uint64_t b = uint64_t{state[2][i]} * 0xcd9e8d57;
      state[0][i] = static_cast<uint32_t>(b >> 32) ^ state[1][i] ^ low_key;
      state[1][i] = b;
      state[2][i] = static_cast<uint32_t>(a >> 32) ^ state[3][i] ^ high_key;
      state[3][i] = a;
    }
    low_key += 0x9e3779b9;
    high_key += 0xbb67ae85;
  }
  for (int i = 0; i < kCount; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) words[4 * i + j] = state[j][i];
  }
}

inline void PhiloxWords(uint64_t seed, uint64_t counter, int64_t first,
                        int64_t count, uint32_t* words) {
  constexpr int kMany = 32;
  while (count > 0) {
    const int64_t skipped = first % 4;
    int64_t written = 4 * kMany;
    if (skipped == 0 && count >= written) {
      PhiloxBlocks<kMany>(seed, counter, first / 4, words);
    } else {
      uint32_t block[4];
      PhiloxBlocks<1>(seed, counter, first / 4, block);
      written = count < 4 - skipped ? count : 4 - skipped;
      for (int64_t i = 0; i < written; ++i) words[i] = block[skipped + i];
    }
    first += written;
    count -= written;
    words += written;
  }
}

}  // namespace CARDLESS_ISA
}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_NATIVE_PHILOX_H_
