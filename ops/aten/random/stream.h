// Converts the random bits of a launch to numbers. The position of a draw in
// the launch's sequence depends only on the element's index, and not on the
// strides or the number of threads.

#ifndef CARDLESS_OPS_ATEN_RANDOM_STREAM_H_
#define CARDLESS_OPS_ATEN_RANDOM_STREAM_H_

#include <cstdint>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Returns a number strictly between 0 and 1, so that its logarithm is finite.
inline float OpenUnit(uint32_t bits) {
  const float value =
      static_cast<float>(static_cast<int32_t>(bits >> 1 | 1)) * 0x1p-31F;
  return value < 1 ? value : 1 - 0x1p-24F;
}

inline double OpenUnit(uint64_t bits) {
  return static_cast<double>(static_cast<int64_t>(bits >> 11 | 1)) * 0x1p-53;
}

// A sequence of 64-bit draws, which are fetched kBatch at a time.
template <int kBatch = 64>
class RandomStream {
 public:
  RandomStream(Run run, int64_t first_draw)
      : run_(run), position_(first_draw) {}

  uint64_t Bits() {
    if (next_ == kBatch) {
      run_.RandomBits(2 * position_, 2 * kBatch, words_);
      position_ += kBatch;
      next_ = 0;
    }
    const uint32_t* pair = words_ + 2 * next_++;
    return uint64_t{pair[1]} << 32 | pair[0];
  }

  double Unit() { return OpenUnit(Bits()); }

  // Returns a random integer in [0, last].
  uint64_t UpTo(uint64_t last) {
    const unsigned __int128 bits = Bits();
    return static_cast<uint64_t>((bits * last + bits) >> 64);
  }

 private:
  Run run_;
  int64_t position_;
  int next_ = kBatch;
  uint32_t words_[2 * kBatch];
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_RANDOM_STREAM_H_
