// Finds the coordinates of nonzero elements, for nonzero and nonzero_static.

#ifndef CARDLESS_OPS_ATEN_INDEXING_COORDINATES_H_
#define CARDLESS_OPS_ATEN_INDEXING_COORDINATES_H_

#include <cstdint>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// A first pass counts the nonzero elements in each block of the input. That
// tells each thread of the second pass where to write.
class Nonzeros {
 public:
  Nonzeros(Call call, Tensor self)
      : call_(call),
        sizes_(self.sizes()),
        flags_(call.Flatten(call.Cast(self, kCardlessBool))),
        starts_(call.Temporary(kCardlessI64,
                               {(self.numel() + kBlock - 1) / kBlock + 1})) {
    Launch(
        call, [](Run run, auto... views) { CountBlocks(run, views...); },
        Reads(flags_), Writes(starts_));
  }

  // Waits for the stream, and returns the number of nonzero elements.
  int64_t ReadCount() const {
    return call_.ReadCount(starts_.Narrow(0, starts_.size(0) - 1, 1),
                           flags_.numel());
  }

  // Writes one row of coordinates for each nonzero element, until `result` is
  // full.
  Tensor Write(Tensor result) const {
    if (result.numel() == 0) return result;
    const auto kernel = [sizes = sizes_](Run run, View<const uint8_t> flags,
                                         View<const int64_t> starts,
                                         View<int64_t> result) {
      run.ForEach(starts.size(0) - 1, kBlock, [&](int64_t block) {
        WriteBlock(sizes, flags, block, starts.data()[block], result);
      });
    };
    Launch(call_, kernel, Reads(flags_), Reads(starts_), Updates(result));
    return result;
  }

 private:
  static constexpr int64_t kBlock = 4096;

  static int64_t LengthOf(int64_t block, Layout flags) {
    const int64_t rest = flags.size(0) - block * kBlock;
    return rest < kBlock ? rest : kBlock;
  }

  static void CountBlocks(Run run, View<const uint8_t> flags,
                          View<int64_t> starts) {
    const int64_t blocks = starts.size(0) - 1;
    run.ForEach(blocks, kBlock, [&](int64_t block) {
      const uint8_t* first = flags.data() + block * kBlock;
      const int64_t length = LengthOf(block, flags);
      uint16_t count = 0;
      for (int64_t i = 0; i < length; ++i) count += first[i] != 0;
      starts.data()[block + 1] = count;
    });
    starts.data()[0] = 0;
    for (int64_t block = 0; block < blocks; ++block)
      starts.data()[block + 1] += starts.data()[block];
  }

  static void WriteBlock(const Shape& sizes, View<const uint8_t> flags,
                         int64_t block, int64_t row, View<int64_t> result) {
    // The positions are collected without a branch, which a random mask would
    // make unpredictable.
    int32_t found[kBlock];
    int64_t count = 0;
    const uint8_t* first = flags.data() + block * kBlock;
    const int64_t length = LengthOf(block, flags);
    for (int32_t i = 0; i < length; ++i) {
      found[count] = i;
      count += first[i] != 0;
    }
    const int64_t room = result.size(0) - row;

    const int rank = sizes.size();
    Shape at = Shape::Filled(rank, 0);
    int64_t previous = -block * kBlock;
    for (int64_t i = 0; i < count && i < room; ++i) {
      at[-1] += found[i] - previous;
      previous = found[i];
      for (int dim = rank - 1; dim > 0 && at[dim] >= sizes[dim]; --dim) {
        at[dim - 1] += at[dim] / sizes[dim];
        at[dim] %= sizes[dim];
      }
      const Row<int64_t> coordinates = {
          result.data() + (row + i) * result.stride(0), result.stride(1)};
      for (int dim = 0; dim < rank; ++dim) coordinates[dim] = at[dim];
    }
  }

  Call call_;
  Shape sizes_;
  Tensor flags_;
  // Holds the number of nonzero elements before each block, and then the total.
  Tensor starts_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_INDEXING_COORDINATES_H_
