// Copies and pointwise ops.

#include <cstdint>
#include <memory>

#include "absl/status/status_macros.h"
#include "core/launch/index_space.h"
#include "core/launch/kernels.h"
#include "core/launch/loop.h"

namespace cardless::launch {
namespace {

class CopyKernel : public sim::Kernel {
 public:
  explicit CopyKernel(const NativeKernels& native) : native_(native) {}

  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const override {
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

 private:
  const NativeKernels& native_;
};

}  // namespace

void PlanCopy(const Compiler& compiler, sim::Launch& launch) {
  Coalesce(launch.operands);
  launch.kernel = std::make_shared<CopyKernel>(compiler.native());
}

absl::Status PlanPointwise(Compiler& compiler, const CardlessFormula& formula,
                           Dtype common, sim::Launch& launch) {
  LoopSpec spec(formula, LaneType(common));
  for (const sim::Operand& operand : launch.operands) spec.Add(operand, common);
  ABSL_ASSIGN_OR_RETURN(launch.kernel, compiler.GetLoop(spec, launch.op));
  return absl::OkStatus();
}

}  // namespace cardless::launch
