#include "core/launch/copy.h"

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "core/launch/compiler.h"
#include "core/launch/index_space.h"
#include "core/launch/kernels.h"

namespace cardless::launch {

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
        native_.convert(grid(0), grid(1), rows, columns);
      });
  return absl::OkStatus();
}

void PlanCopy(const Compiler& compiler, sim::Launch& launch) {
  Coalesce(launch.operands);
  launch.kernel = std::make_shared<CopyKernel>(compiler.native());
}

}  // namespace cardless::launch
