// Helpers for working with whole rows of an embedding table.

#ifndef CARDLESS_OPS_ATEN_EMBEDDING_ROWS_H_
#define CARDLESS_OPS_ATEN_EMBEDDING_ROWS_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/indexing/axis.h"
#include "ops/lib/indexing/operands.h"

namespace cardless {
inline namespace CARDLESS_ISA {

inline void CheckTable(Call call, Layout weight) {
  call.Check(weight.rank() == 2, "'weight' must be 2-D, but has the shape ",
             weight.sizes());
}

// Converts ids of any shape to a contiguous int64 vector.
inline Tensor FlatIds(Call call, Tensor ids) {
  CheckIndexDtype(call, ids, kAnyIndex);
  return call.Flatten(LongIndex(call, ids));
}

// Returns `matrix`, or a copy of it if its rows are not contiguous.
inline Tensor DenseRows(Call call, Tensor matrix) {
  if (matrix.stride(1) == 1) return matrix;
  return call.Copy(call.Temporary(matrix.dtype(), matrix.sizes()), matrix);
}

// Accumulates a weighted sum of rows. For fp16 and bf16 the sum is kept in
// fp32.
template <typename T>
class RowSum {
 public:
  using Lane = LaneOf<T>;

  RowSum(Run run, int64_t width)
      : width_(width), sums_(run.Scratch<Lane>(width)) {
    __builtin_memset(sums_, 0, width * sizeof(Lane));
  }

  void Add(const T* row, Lane weight) const {
    for (int64_t i = 0; i < width_; ++i) sums_[i] += weight * Lane{row[i]};
  }

  // Writes the sum divided by `divisor` to `row`, and resets the sum.
  void Flush(T* row, int64_t divisor) const {
    const auto lane = static_cast<Lane>(divisor);
    for (int64_t i = 0; i < width_; ++i) {
      row[i] = sums_[i] / lane;
      sums_[i] = 0;
    }
  }

 private:
  int64_t width_;
  Lane* sums_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_EMBEDDING_ROWS_H_
