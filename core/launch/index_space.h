// Iteration over operands that share a shape. After Coalesce(), dimension 0 is
// the innermost. It gives a block its columns, and dimension 1 gives the rows.

#ifndef CARDLESS_CORE_LAUNCH_INDEX_SPACE_H_
#define CARDLESS_CORE_LAUNCH_INDEX_SPACE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/functional/function_ref.h"
#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "jit/code.h"
#include "jit/ir/program.h"
#include "sim/launch.h"
#include "sim/thread_pool.h"

namespace cardless::launch {

using jit::Cursor;

using jit::kCacheLine;

// The most operands that a loop may have. A loop may be several fused formulas.
inline constexpr int kMaxLoopOperands = 32;

inline Dtype DtypeOf(const sim::Operand& operand) {
  return static_cast<Dtype>(operand.dtype);
}

inline int64_t Product(std::span<const int64_t> sizes) {
  int64_t product = 1;
  for (const int64_t size : sizes) product *= size;
  return product;
}

// Returns a stride in bytes. It is 0 for a dimension that the operand lacks.
inline int64_t ByteStride(const sim::Operand& operand, size_t dim) {
  return dim < operand.strides.size()
             ? operand.strides[dim] * operand.element_bytes
             : 0;
}

// Takes operands that have the same sizes, with the outermost dimension first.
// Sorts their dimensions innermost first, by the strides of the first operand
// that decides the order, and merges those that are contiguous in every
// operand.
void Coalesce(std::span<sim::Operand> operands);

// A set of dimensions over a linear index. One step along dimension i adds
// steps[i] to the index.
struct Space {
  sim::Dims sizes;
  sim::Dims steps;
};

// Returns a view of a coalesced operand that has the dimensions of `space`, or
// nullopt if one of those straddles two of the operand's own.
std::optional<sim::Operand> Reindex(const sim::Operand& operand,
                                    const Space& space);

// Sets `cursors` to the element of each operand that has the linear `index`.
inline void Seek(std::span<const sim::Operand> operands,
                 std::span<const int64_t> sizes, int64_t index,
                 Cursor* cursors) {
  for (size_t i = 0; i < operands.size(); ++i) {
    cursors[i] = {operands[i].begin(), ByteStride(operands[i], 0),
                  ByteStride(operands[i], 1)};
  }
  for (size_t dim = 0; index != 0; index /= sizes[dim++]) {
    for (size_t i = 0; i < operands.size(); ++i) {
      cursors[i].data += index % sizes[dim] * ByteStride(operands[i], dim);
    }
  }
}

// Covers the linear indices [begin, end) with as few blocks as it can, calling
// `visit(cursors, rows, columns)` in order.
void ForEachBlock(std::span<const sim::Operand> operands,
                  std::span<const int64_t> sizes, int64_t begin, int64_t end,
                  auto visit) {
  const int64_t width = sizes.empty() ? 1 : sizes[0];
  const int64_t height = sizes.size() < 2 ? 1 : sizes[1];
  Cursor cursors[kMaxLoopOperands];
  // This case saves a small operator the divisions below.
  if (begin == 0 && end == width) {
    Seek(operands, sizes, 0, cursors);
    return width == 0 ? void() : visit(cursors, 1, width);
  }
  while (begin < end) {
    Seek(operands, sizes, begin, cursors);
    const int64_t columns = std::min(width - begin % width, end - begin);
    const int64_t rows =
        columns < width
            ? 1
            : std::min((end - begin) / width, height - begin / width % height);
    visit(cursors, rows, columns);
    begin += rows * columns;
  }
}

// Calls `body` on ranges that cover [0, count), on the launch's threads. `cost`
// is about how many elements one index touches.
void ForRanges(const sim::Launch& launch, sim::ThreadPool& pool, int64_t count,
               int64_t cost,
               absl::FunctionRef<void(int64_t begin, int64_t end)> body);

// Runs ForEachBlock() over the sizes of the last operand, on the launch's
// threads.
void ForEachBlockInParallel(const sim::Launch& launch, sim::ThreadPool& pool,
                            std::span<const sim::Operand> operands,
                            auto visit) {
  const sim::Dims& sizes = operands.back().sizes;
  ForRanges(launch, pool, Product(sizes), 1, [&](int64_t begin, int64_t end) {
    ForEachBlock(operands, sizes, begin, end, visit);
  });
}

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_INDEX_SPACE_H_
