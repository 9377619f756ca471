// Separable image operators that copy one input pixel to each output pixel,
// such as nearest-neighbor upsampling and reflection padding.

#ifndef CARDLESS_OPS_LIB_RESAMPLING_GATHER_H_
#define CARDLESS_OPS_LIB_RESAMPLING_GATHER_H_

#include <cstdint>
#include <type_traits>

#include "ops/lib/resampling/axes.h"
#include "ops/lib/resampling/images.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Copies the pixels of one row. A `Bytes` that is a constant lets the compiler
// turn each memcpy into a single move, and vectorize the doubling.
template <typename Bytes>
class RowGather {
 public:
  RowGather(const Span* sources, int64_t width, Bytes bytes)
      : sources_(sources), width_(width), bytes_(bytes), bulk_(sources, width) {
    if (bulk_.spacing != 1) bulk_.begin = bulk_.end = 0;
    for (int64_t x = 0; x < width; ++x) doubles_ &= sources[x].first == x / 2;
  }

  void operator()(char* __restrict to, const char* __restrict from) const {
    const Bytes bytes = bytes_;
    const int64_t width = width_;
    const auto copy = [=](int64_t x, int64_t source) {
      __builtin_memcpy(to + x * bytes, from + source * bytes, bytes);
    };
    if (doubles_) {
      for (int64_t x = 0; x < width / 2; ++x) {
        copy(2 * x, x);
        copy(2 * x + 1, x);
      }
      if (width % 2 != 0) copy(width - 1, width / 2);
      return;
    }
    const Span* const sources = sources_;
    const Interior bulk = bulk_;
    for (int64_t x = 0; x < bulk.begin; ++x) copy(x, sources[x].first);
    if (bulk.begin < bulk.end) {
      __builtin_memcpy(to + bulk.begin * bytes,
                       from + sources[bulk.begin].first * bytes,
                       (bulk.end - bulk.begin) * bytes);
    }
#pragma GCC unroll 4
    for (int64_t x = bulk.end; x < width; ++x) copy(x, sources[x].first);
  }

 private:
  const Span* sources_;
  int64_t width_;
  Bytes bytes_;
  // These pixels are copied as one block.
  Interior bulk_;
  // Whether each input pixel appears twice, as in the usual upsampling.
  bool doubles_ = true;
};

// Calls `body(bytes)`, with a constant if `bytes` is the size of a word.
void WithPixelSize(int64_t bytes, auto body) {
  if (bytes == 1) return body(std::integral_constant<int64_t, 1>());
  if (bytes == 2) return body(std::integral_constant<int64_t, 2>());
  if (bytes == 4) return body(std::integral_constant<int64_t, 4>());
  if (bytes == 8) return body(std::integral_constant<int64_t, 8>());
  body(bytes);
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
    WithPixelSize(to.lanes, [&](auto bytes) {
      const RowGather gather(across, to.width, bytes);
      const int64_t size = to.row_size();
      run.ForRanges(to.rows(), size / element, [=](int64_t begin, int64_t end) {
        const char* previous = nullptr;
        for (RowCursor at(to, begin); at.row < end; at.Advance()) {
          const char* source = from.RowAt(
              from.RowIndex(at.plane, deep[at.z].first, down[at.y].first));
          char* row = to.RowAt(at.row);
          if (source == previous) {
            __builtin_memcpy(row, row - size, size);
          } else {
            gather(row, source);
          }
          previous = source;
        }
      });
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
