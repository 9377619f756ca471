#include "core/aten/device/dry_run.h"

#include <string_view>

#include "core/aten/device/allocator.h"
#include "core/aten/device/device.h"
#include "core/aten/device/operand.h"
#include "core/aten/device/queue.h"
#include "core/tools/dry_run/dry_run.h"

namespace cardless::aten {

bool IsUncomputed(const at::Tensor& tensor) {
  tools::DryRun* dry_run = Runtime().dry_run();
  if (dry_run == nullptr || !tensor.has_storage()) return false;
  const sim::Block* block = BlockOf(tensor.storage().data_ptr());
  return block != nullptr && !dry_run->IsComputed(block->id());
}

void LeaveUncomputed(const at::Tensor& tensor, std::string_view op) {
  if (tensor.layout() != at::kStrided || tensor.numel() == 0) return;
  const Staging staging;
  Submit(CurrentStream(tensor.device().index()),
         {.op = op, .operands = {ToOperand(tensor, sim::Access::kWrite)}});
}

}  // namespace cardless::aten
