#include "core/launch/loop.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "core/launch/compiler.h"
#include "core/launch/index_space.h"
#include "core/launch/kernels.h"

namespace cardless::launch {
namespace {

// Repeats the first `period` bytes until `size` bytes are filled.
void Replicate(std::byte* data, int64_t period, int64_t size) {
  if (std::memcmp(data, data + 1, period - 1) == 0)
    return std::fill(data + period, data + size, *data);
  for (int64_t done = period; done < size; done += period)
    std::memcpy(data + done, data, std::min(period, size - done));
}

bool WritesOneValuePerRow(const LoopSpec& spec) {
  const std::span slots = spec.operands();
  return spec.formula->output_count == 1 &&
         slots.back().pattern == jit::Pattern::kContiguous &&
         std::ranges::count(slots, jit::Pattern::kBroadcast,
                            &LoopSpec::Slot::pattern) == spec.count - 1;
}

}  // namespace

jit::Pattern PatternOf(const sim::Operand& operand) {
  if (operand.access == sim::Access::kCaptured) return jit::Pattern::kBroadcast;
  if (operand.strides.empty() || operand.strides[0] == 1)
    return jit::Pattern::kContiguous;
  return operand.strides[0] == 0 && operand.access == sim::Access::kRead
             ? jit::Pattern::kBroadcast
             : jit::Pattern::kStrided;
}

void LoopSpec::Add(const sim::Operand& operand, Dtype common) {
  const Dtype dtype = DtypeOf(operand);
  // PyTorch casts each operand to the promoted dtype. If that is narrower than
  // the lanes, the values have to be rounded to it.
  const bool is_cast = common != type && !operand.is_unrounded &&
                       operand.access != sim::Access::kCaptured;
  Add(dtype, PatternOf(operand), is_cast ? common : dtype);
}

int LoopSpec::OutputOperand(int index) const {
  int carried = 0;
  while (IsState(slots[carried].pattern)) ++carried;
  return index < carried ? index : formula->input_count + index - carried;
}

Loop::Loop(const std::optional<LoopSpec>& spec)
    : spec_(spec), fills_(spec && WritesOneValuePerRow(*spec)) {}

absl::Status Loop::Run(const sim::Launch& launch, sim::ThreadPool& pool) const {
  ForRanges(launch, pool, Product(launch.operands.back().sizes), 1,
            [&](int64_t begin, int64_t end) { RunRange(launch, begin, end); });
  return absl::OkStatus();
}

void Loop::RunRange(const sim::Launch& launch, int64_t begin,
                    int64_t end) const {
  ForEachBlock(launch.operands, launch.operands.back().sizes, begin, end,
               [&](const Cursor* cursors, int64_t rows, int64_t columns) {
                 if (!fills_ || rows > 1 || columns < 2 * kElementsPerCall)
                   return Apply(cursors, rows, columns);
                 Apply(cursors, 1, kElementsPerCall);
                 const Cursor& output = cursors[spec_->count - 1];
                 Replicate(output.data, kElementsPerCall * output.stride,
                           columns * output.stride);
               });
}

absl::Status PlanPointwise(Compiler& compiler, const CardlessFormula& formula,
                           Dtype common, sim::Launch& launch) {
  LoopSpec spec(formula, LaneType(common));
  for (const sim::Operand& operand : launch.operands) spec.Add(operand, common);
  ABSL_ASSIGN_OR_RETURN(launch.kernel, compiler.GetLoop(spec, launch.op));
  return absl::OkStatus();
}

}  // namespace cardless::launch
