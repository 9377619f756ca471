// Concatenates several tensors in one launch, which writes each row of the
// result from start to end.

#ifndef CARDLESS_OPS_ATEN_REARRANGING_SPLICE_H_
#define CARDLESS_OPS_ATEN_REARRANGING_SPLICE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <tuple>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Returns whether the dimensions before `axis` can be viewed as one, and the
// others as one whose elements are adjacent.
inline bool HasDenseRows(Layout tensor, int axis) {
  int64_t expected = 1;
  bool may_have_gap = false;
  for (int dim = tensor.rank() - 1; dim >= 0; --dim) {
    may_have_gap |= dim == axis - 1;
    if (tensor.size(dim) == 1) continue;
    if (!may_have_gap && tensor.stride(dim) != expected) return false;
    expected = tensor.stride(dim) * tensor.size(dim);
    may_have_gap = false;
  }
  return true;
}

// The rows of a tensor for which HasDenseRows() holds, in bytes.
struct ByteRows {
  ByteRows(View<char> tensor, int axis) {
    if (!tensor) return;
    const int element = SizeOf(tensor.dtype());
    data = tensor.data();
    length = element;
    for (int dim = 0; dim < tensor.rank(); ++dim) {
      if (dim >= axis) {
        length *= tensor.size(dim);
      } else if (tensor.size(dim) > 1) {
        count *= tensor.size(dim);
        stride = tensor.stride(dim) * element;
      }
    }
  }

  char* data = nullptr;
  int64_t count = 1;
  int64_t length = 0;
  int64_t stride = 0;
};

inline constexpr int kMostSpliced = 8;

// Fills the bytes [begin, end) of `result`, counted without its gaps.
inline void SpliceBytes(const ByteRows& result,
                        const std::array<ByteRows, kMostSpliced>& pieces,
                        int64_t begin, int64_t end) {
  for (int64_t row = begin / result.length; row * result.length < end; ++row) {
    const int64_t low = begin - row * result.length;
    const int64_t high = end - row * result.length;
    char* const to = result.data + row * result.stride;
    int64_t start = 0;
    for (const ByteRows* piece = pieces.data(); start < result.length;
         ++piece) {
      const int64_t first = std::max(start, low);
      const int64_t last = std::min(start + piece->length, high);
      if (first < last) {
        __builtin_memcpy(to + first,
                         piece->data + row * piece->stride + (first - start),
                         last - first);
      }
      start += piece->length;
    }
  }
}

// Every tensor has dense rows and the same dtype, and `result` is not empty.
// Unused pieces are absent.
inline void Splice(Call call, Tensor result, int axis,
                   const std::array<Tensor, kMostSpliced>& pieces) {
  const auto kernel = [axis](Run run, View<char> result, auto... views) {
    const ByteRows to(result, axis);
    const std::array pieces = {ByteRows(views, axis)...};
    const int element = SizeOf(result.dtype());
    run.ForRanges(result.numel(), 1, [&](int64_t begin, int64_t end) {
      SpliceBytes(to, pieces, begin * element, end * element);
    });
  };
  std::apply(
      [&](auto... each) {
        Launch(call, kernel, Writes(result), Reads(each)...);
      },
      pieces);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_REARRANGING_SPLICE_H_
