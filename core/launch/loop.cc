#include "core/launch/loop.h"

#include <cstdint>

#include "absl/status/status.h"
#include "core/launch/index_space.h"

namespace cardless::launch {

void LoopSpec::Add(const sim::Operand& operand, Dtype common) {
  const Dtype dtype = DtypeOf(operand);
  if (operand.access == sim::Access::kCaptured) {
    return Add(dtype, jit::Pattern::kBroadcast);
  }
  jit::Pattern pattern = jit::Pattern::kContiguous;
  if (!operand.strides.empty() && operand.strides[0] != 1) {
    const bool repeats =
        operand.strides[0] == 0 && operand.access == sim::Access::kRead;
    pattern = repeats ? jit::Pattern::kBroadcast : jit::Pattern::kStrided;
  }
  // PyTorch casts each operand to the common dtype, which may be too narrow to
  // be that of the lanes.
  Add(dtype, pattern, common == type ? dtype : common);
}

int LoopSpec::OutputOperand(int index) const {
  int carried = 0;
  while (slots[carried].pattern == jit::Pattern::kCarried) ++carried;
  return index < carried ? index : formula->input_count + index - carried;
}

absl::Status Loop::Run(const sim::Launch& launch, sim::ThreadPool& pool) const {
  ForEachBlockInParallel(
      launch, pool, launch.operands,
      [&](const Cursor* cursors, int64_t rows, int64_t columns) {
        Apply(cursors, rows, columns);
      });
  return absl::OkStatus();
}

}  // namespace cardless::launch
