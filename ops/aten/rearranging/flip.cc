#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/common/words.h"
#include "ops/lib/indexing/nest.h"

namespace cardless {
namespace {

// Copies `count` elements in the order of `nest`, whose first operand is the
// contiguous result.
template <typename Word>
void CopyThrough(Run run, const Nest<2>& nest, int64_t count, Word* result,
                 const Word* source) {
  run.ForRanges(count, 1, [&](int64_t begin, int64_t end) {
    const int64_t stride = nest.loop(0).strides[1];
    nest.ForEachLine(begin, end, [&](const auto& offsets, int64_t length) {
      Word* __restrict to = result + offsets[0];
      const Word* from = source + offsets[1];
      if (stride == 1) {
        __builtin_memcpy(to, from, length * sizeof(Word));
      } else if (stride == -1) {
        for (int64_t i = 0; i < length; ++i) to[i] = from[-i];
      } else {
        for (int64_t i = 0; i < length; ++i) to[i] = from[i * stride];
      }
      return true;
    });
  });
}

// Reorders `values`, which has one element for each dimension of `tensor`, by
// decreasing stride.
Shape InMemoryOrder(Layout tensor, const Shape& values) {
  Shape ordered = values;
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    int place = 0;
    for (int other = 0; other < tensor.rank(); ++other) {
      const int64_t gap = tensor.stride(other) - tensor.stride(dim);
      place += gap > 0 || (gap == 0 && other < dim);
    }
    ordered[place] = values[dim];
  }
  return ordered;
}

struct Flip {
  static constexpr auto kOp = "aten::flip";
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, Tensor self, const Shape& dims) {
    Shape strides = self.strides();
    int64_t start = 0;
    uint64_t seen = 0;
    for (const int64_t dim : dims) {
      const int axis = call.WrapDim(dim, self.rank());
      call.Check((seen >> axis & 1) == 0, "dim ", axis,
                 " appears multiple times in the list of dims");
      seen |= uint64_t{1} << axis;
      if (self.rank() == 0) continue;
      start += (self.size(axis) - 1) * strides[axis];
      strides[axis] = -strides[axis];
    }
    const Tensor result = call.ResultLike(0, self.dtype(), self);
    if (self.numel() == 0) return result;
    const Nest<2> nest(InMemoryOrder(result, self.sizes()),
                       {InMemoryOrder(result, result.strides()),
                        InMemoryOrder(result, strides)});
    VisitWord(self.dtype(), [&]<typename Word>() {
      const auto kernel = [nest, start](Run run, View<Word> result,
                                        View<const Word> self) {
        CopyThrough(run, nest, self.numel(), result.data(),
                    self.data() + start);
      };
      Launch(call, kernel, Writes(result), Reads(self));
    });
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(Flip);

}  // namespace cardless
