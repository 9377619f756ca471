#include "core/launch/copy.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "core/launch/compiler.h"
#include "core/launch/index_space.h"
#include "core/launch/kernels.h"

namespace cardless::launch {

// In squares that stay in the cache.
void CopyKernel::Transpose(const Grid& to, const Grid& from, int64_t rows,
                           int64_t columns) const {
  constexpr int64_t kSide = 64;
  const auto at = [](Grid grid, int64_t row, int64_t column) {
    grid.data += (row * grid.row_stride + column) * SizeOf(grid.dtype);
    return grid;
  };
  for (int64_t column = 0; column < columns; column += kSide) {
    for (int64_t row = 0; row < rows; row += kSide) {
      native_.transpose(at(to, column, row), at(from, row, column),
                        std::min(kSide, rows - row),
                        std::min(kSide, columns - column));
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
        Grid from = grid(1);
        if (to.stride == 1 && from.row_stride == 1 && from.stride > 1 &&
            Contains(kWideFloats, to.dtype) && IsFloat(from.dtype)) {
          std::swap(from.stride, from.row_stride);
          return Transpose(to, from, columns, rows);
        }
        native_.convert(to, from, rows, columns);
      });
  return absl::OkStatus();
}

void PlanCopy(const Compiler& compiler, sim::Launch& launch) {
  Coalesce(launch.operands);
  launch.kernel = std::make_shared<CopyKernel>(compiler.native());
}

}  // namespace cardless::launch
