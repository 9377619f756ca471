#include "core/launch/copy.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "core/launch/compiler.h"
#include "core/launch/index_space.h"
#include "core/launch/kernels.h"

namespace cardless::launch {
namespace {

// Makes the source's contiguous dimension the rows of a block, so that the
// block can be transposed. A cast keeps its order, since it may be fused.
void PairContiguousDimensions(sim::Operand& to, sim::Operand& from) {
  constexpr int64_t kLeastSide = 8;
  if (to.dtype != from.dtype || to.sizes.size() < 3 || to.strides[0] != 1 ||
      from.strides[0] <= 1 || to.sizes[0] < kLeastSide)
    return;
  for (size_t dim = 2; dim < to.sizes.size(); ++dim) {
    if (from.strides[dim] != 1 || to.sizes[dim] < kLeastSide) continue;
    for (sim::Dims* dims : {&to.sizes, &to.strides, &from.sizes, &from.strides})
      std::swap((*dims)[1], (*dims)[dim]);
    return;
  }
}

}  // namespace

// Copies from a grid whose columns are contiguous, in squares that are small
// enough to stay in the cache.
void CopyKernel::Transpose(const Grid& to, const Grid& from, int64_t rows,
                           int64_t columns) const {
  constexpr int64_t kSide = 64;
  const Grid lines = {from.data, from.dtype, 1, from.stride};
  const auto at = [](Grid grid, int64_t line, int64_t element) {
    grid.data += (line * grid.row_stride + element) * SizeOf(grid.dtype);
    return grid;
  };
  for (int64_t i = 0; i < rows; i += kSide) {
    for (int64_t j = 0; j < columns; j += kSide) {
      native_.transpose(at(to, i, j), at(lines, j, i),
                        std::min(kSide, columns - j),
                        std::min(kSide, rows - i));
    }
  }
}

absl::Status CopyKernel::Run(const sim::Launch& launch,
                             sim::ThreadPool& pool) const {
  ForEachBlockInParallel(
      launch, pool, launch.operands,
      [&](const Cursor* cursors, int64_t rows, int64_t columns) {
        const auto grid = [&](int i) {
          const sim::Operand& operand = launch.operands[i];
          return Grid{cursors[i].data, DtypeOf(operand),
                      cursors[i].stride / operand.element_bytes,
                      cursors[i].row_stride / operand.element_bytes};
        };
        const Grid to = grid(0);
        const Grid from = grid(1);
        if (to.stride == 1 && from.row_stride == 1 && from.stride > 1 &&
            CanTranspose(to.dtype, from.dtype)) {
          return Transpose(to, from, rows, columns);
        }
        native_.convert(to, from, rows, columns);
      });
  return absl::OkStatus();
}

void PlanCopy(const Compiler& compiler, sim::Launch& launch) {
  Coalesce(launch.operands);
  PairContiguousDimensions(launch.operands[0], launch.operands[1]);
  launch.kernel = std::make_shared<CopyKernel>(compiler.native());
}

}  // namespace cardless::launch
