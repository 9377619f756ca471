// Moves rows between token order and expert order. Each token chooses k
// experts, and choice j of token t is called pair t * k + j. A pair's slot is
// its row in expert order.

#ifndef CARDLESS_OPS_ASCEND_EXPERTS_ROWS_H_
#define CARDLESS_OPS_ASCEND_EXPERTS_ROWS_H_

#include <array>
#include <cstdint>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"
#include "ops/lib/common/words.h"

namespace cardless {
inline namespace CARDLESS_ISA {

inline constexpr int64_t kNoRow = -1;

// Checks `expert_idx`, which is [tokens, k], and returns k.
inline int64_t AcceptExpertIdx(Call call, Tensor expert_idx, Tensor x) {
  AcceptRank(call, "expert_idx", expert_idx, 2);
  AcceptDtypes(call, "expert_idx", expert_idx, kAnyIndex);
  AcceptShape(call, "expert_idx", expert_idx, {x.size(0), expert_idx.size(1)});
  return expert_idx.size(1);
}

inline Tensor FlatIndices(Call call, Tensor indices) {
  return call.Flatten(call.Cast(indices, kCardlessI64));
}

// Returns a view of `tokens` in which row p is the token of pair p.
inline Tensor RowsOfPairs(Tensor tokens, int64_t k) {
  return tokens.Unsqueeze(1).Expand({tokens.size(0), k, tokens.size(1)});
}

// Copies row indices[i] of `rows` to row i of the contiguous `out`. The row is
// zero if the index is kNoRow, or if it lies past the end of `rows` but below
// `limit`, which is the row count before `rows` was truncated.
inline Tensor TakeRows(Call call, Tensor out, Tensor rows, Tensor indices,
                       const char* name = "indices", int64_t limit = 0) {
  const auto kernel = [=](Run run, View<void> out, View<const void> rows,
                          View<const int64_t> indices) {
    const int64_t count = rows.rows();
    const int64_t end = limit > count ? limit : count;
    const int64_t width = out.size(-1);
    VisitWord(out.dtype(), [&]<typename Word>() {
      run.ForEach(indices.numel(), width, [&](int64_t i) {
        const int64_t index = indices.data()[i];
        if (index < kNoRow || index >= end) {
          run.Fail(kCardlessIndexError, "`", name, "` holds ", index,
                   ", but only -1 to ", end - 1, " are accepted");
        }
        Word* const to = View<Word>(out.abi()).data() + i * width;
        static constexpr Word kZero = 0;
        const Row<const Word> from =
            index >= 0 && index < count
                ? View<const Word>(rows.abi()).row(index)
                : Row<const Word>{&kZero, 0};
        if (from.stride == 1) {
          __builtin_memcpy(to, from.data, width * sizeof(Word));
        } else {
          for (int64_t j = 0; j < width; ++j) to[j] = from[j];
        }
      });
    });
  };
  if (out.numel() == 0) return out;
  Launch(call, kernel, Writes(out), Reads(rows),
         Reads(FlatIndices(call, indices)));
  return out;
}

// Runs TakeRows() into a temporary that has one row per element of `indices`.
inline Tensor RowsAt(Call call, Tensor rows, Tensor indices,
                     const char* name = "indices", int64_t limit = 0) {
  const Shape sizes = indices.sizes() + Shape{rows.size(-1)};
  return TakeRows(call, call.Temporary(rows.dtype(), sizes), rows, indices,
                  name, limit);
}

// Returns the position in `indices` of each number from 0 to count - 1, or
// kNoRow for a number that is missing. No index except kNoRow may appear twice.
inline Tensor Invert(Call call, Tensor indices, int64_t count,
                     const char* name = "indices") {
  const auto kernel = [=](Run run, View<int64_t> inverse,
                          View<const int64_t> indices) {
    int64_t* const places = inverse.data();
    for (int64_t i = 0; i < count; ++i) places[i] = kNoRow;
    for (int64_t i = 0, size = indices.numel(); i < size; ++i) {
      const int64_t index = indices.data()[i];
      if (index == kNoRow) continue;
      if (index < 0 || index >= count || places[index] != kNoRow) {
        return run.Fail(kCardlessIndexError, "`", name, "` holds ", index,
                        ", but may hold only 0 to ", count - 1, ", each once");
      }
      places[index] = i;
    }
  };
  const Tensor inverse = call.Temporary(kCardlessI64, {count});
  Launch(call, kernel, Writes(inverse), Reads(FlatIndices(call, indices)));
  return inverse;
}

// Sorts the pairs stably by expert. Returns the sorted experts and the matching
// pairs, both as int64.
inline std::array<Tensor, 2> SortPairs(Call call, Tensor experts) {
  call.Check(experts.numel() <= INT32_MAX, "there are ", experts.numel(),
             " choices of experts, which is more than int32 can number");
  return Invoke<2>(call, "aten::sort.stable", FlatIndices(call, experts), true);
}

inline Tensor Int32Result(Call call, int result, Tensor indices) {
  return call.Copy(call.Result(result, kCardlessI32, indices.sizes()), indices);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_EXPERTS_ROWS_H_
