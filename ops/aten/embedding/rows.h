// Helpers for working with whole rows of an embedding table.

#ifndef CARDLESS_OPS_ATEN_EMBEDDING_ROWS_H_
#define CARDLESS_OPS_ATEN_EMBEDDING_ROWS_H_

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/plugin/kernel.h"
#include "ops/lib/common/prefetch.h"
#include "ops/lib/common/vectors.h"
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
      : width_(width), sums_(run.Scratch<Vector>(width / kLanes + 1)) {
    std::fill_n(sums_, width / kLanes + 1, Vector{});
  }

  // Rows are added a few at a time, so that their cache misses overlap.
  void Add(const T* row, Lane weight) {
    if (waiting_ == kBatch) {
      AddWaiting([](Vector& slot, Vector sum, auto...) { slot = sum; });
    }
    Prefetch(row, std::min<int64_t>(width_, 256));
    rows_[waiting_] = row;
    weights_[waiting_++] = weight;
  }

  // Writes the sum divided by `divisor` to `row`, and resets the sum.
  void Flush(T* row, int64_t divisor) {
    AddWaiting([=](Vector& slot, Vector sum, int64_t i, auto... count) {
      StoreLanes(row + i, divisor == 1 ? sum : sum / static_cast<Lane>(divisor),
                 count...);
      slot = Vector{};
    });
  }

 private:
  using Vector = RegisterFor<T>;
  static constexpr int kLanes = kLanesFor<T>;
  static constexpr int kBatch = 8;

  // Calls `store(slot, sum, first, count...)` for each vector of the new sums.
  void AddWaiting(auto store) {
    Vector* slot = sums_;
    const int waiting = std::exchange(waiting_, 0);
    CoverWithVectors<kLanes>(width_, [&](int64_t i, auto... count) {
      Vector sum = *slot;
#pragma GCC unroll 8
      for (int k = 0; k < kBatch; ++k) {
        if (k == waiting) break;
        sum += weights_[k] * LoadLanes(rows_[k] + i, count...);
      }
      store(*slot++, sum, i, count...);
    });
  }

  int64_t width_;
  Vector* sums_;
  int waiting_ = 0;
  const T* rows_[kBatch];
  Lane weights_[kBatch];
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_EMBEDDING_ROWS_H_
