// Separable image operators that copy one input pixel to each output pixel,
// such as nearest-neighbor upsampling and reflection padding.

#ifndef CARDLESS_OPS_LIB_RESAMPLING_GATHER_H_
#define CARDLESS_OPS_LIB_RESAMPLING_GATHER_H_

#include <cstdint>

#include "ops/lib/resampling/axes.h"
#include "ops/lib/resampling/images.h"

namespace cardless {
inline namespace CARDLESS_ISA {

inline void GatherPixels(char* to, const char* from, const Span* sources,
                         int64_t begin, int64_t end, int64_t pixel_bytes) {
  const auto copy = [&](int64_t bytes) __attribute__((always_inline)) {
    for (int64_t x = begin; x < end; ++x) {
      __builtin_memcpy(to + x * bytes, from + sources[x].first * bytes, bytes);
    }
  };
  // A constant size lets the compiler turn each memcpy into a single move.
  switch (pixel_bytes) {
    case 1:
      return copy(1);
    case 2:
      return copy(2);
    case 4:
      return copy(4);
    case 8:
      return copy(8);
    default:
      return copy(pixel_bytes);
  }
}

// Gathers the pixels of `input` along `axes` into a result that has the input's
// memory format.
template <typename Axis>
Tensor Gather(Call call, Tensor input, int dims, const Axes<Axis>& axes) {
  const auto kernel = [axes, element = SizeOf(input.dtype())](
                          Run run, Block<const char> from, Block<char> to) {
    // The kernel treats each byte as a lane, so one instance serves every
    // dtype.
    from.lanes = to.lanes *= element;
    const Span* deep = Tabulate(run, axes[0]);
    const Span* down = Tabulate(run, axes[1]);
    const Span* across = Tabulate(run, axes[2]);
    Interior bulk(across, to.width);
    if (bulk.spacing != 1) bulk.begin = bulk.end = 0;
    run.ForRanges(
        to.rows(), to.row_size() / element, [&](int64_t begin, int64_t end) {
          const char* previous = nullptr;
          for (RowCursor at(to, begin); at.row < end; at.Advance()) {
            const char* source = from.RowAt(
                from.RowIndex(at.plane, deep[at.z].first, down[at.y].first));
            char* row = to.RowAt(at.row);
            if (source == previous) {
              __builtin_memcpy(row, row - to.row_size(), to.row_size());
              continue;
            }
            previous = source;
            GatherPixels(row, source, across, 0, bulk.begin, to.lanes);
            __builtin_memcpy(row + bulk.begin * to.lanes,
                             source + across[bulk.begin].first * to.lanes,
                             (bulk.end - bulk.begin) * to.lanes);
            GatherPixels(row, source, across, bulk.end, to.width, to.lanes);
          }
        });
  };
  return Images(call, dims, input)
      .Transform(input, OutputSizes(input, dims, axes), input.dtype(),
                 [&](Tensor from, Tensor to) {
                   Launch(call, kernel, Reads(from), Writes(to));
                 });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_RESAMPLING_GATHER_H_
