#include "core/launch/loop.h"

#include <emmintrin.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "core/launch/compiler.h"
#include "core/launch/index_space.h"
#include "core/launch/kernels.h"
#include "sim/bytes.h"

namespace cardless::launch {
namespace {

constexpr int64_t kLeastStreamedBytes = 12 * sim::kMiB;
constexpr int64_t kStagedBytes = 8192;

bool IsDense(const sim::Operand& view) {
  for (int64_t dim = 0, inside = 1; dim < std::ssize(view.sizes);
       inside *= view.sizes[dim++]) {
    if (view.strides[dim] != inside) return false;
  }
  return true;
}

// An ordinary store would first read each line that it is about to replace.
void StorePastCache(std::byte* to, const std::byte* from, int64_t bytes) {
  int64_t at =
      std::min(bytes, -reinterpret_cast<intptr_t>(to) & (kCacheLine - 1));
  std::memcpy(to, from, at);
  const int64_t end = bytes - (bytes - at) % kCacheLine;
  for (; at < end; at += sizeof(__m128i)) {
    _mm_stream_si128(
        reinterpret_cast<__m128i*>(to + at),
        _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
  }
  std::memcpy(to + end, from + end, bytes - end);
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
  // PyTorch casts each operand to the common dtype, which may be too narrow to
  // be that of the lanes.
  const bool is_cast = common != type && !operand.is_unrounded &&
                       operand.access != sim::Access::kCaptured;
  Add(dtype, PatternOf(operand), is_cast ? common : dtype);
}

int LoopSpec::OutputOperand(int index) const {
  int carried = 0;
  while (slots[carried].pattern == jit::Pattern::kCarried) ++carried;
  return index < carried ? index : formula->input_count + index - carried;
}

absl::Status Loop::Run(const sim::Launch& launch, sim::ThreadPool& pool) const {
  ForRanges(launch, pool, Product(launch.operands.back().sizes), 1,
            [&](int64_t begin, int64_t end) {
              RunRange(launch, begin, end, /*streams=*/false);
            });
  return absl::OkStatus();
}

void Loop::RunRange(const sim::Launch& launch, int64_t begin, int64_t end,
                    bool streams) const {
  const sim::Operand& output = launch.operands.back();
  if (!streams) {
    return ForEachBlock(
        launch.operands, output.sizes, begin, end,
        [&](const Cursor* cursors, int64_t rows, int64_t columns) {
          Apply(cursors, rows, columns);
        });
  }
  alignas(kCacheLine) std::byte staged[kStagedBytes];
  const int64_t step = kStagedBytes / output.element_bytes;
  for (; begin < end; begin += step) {
    const int64_t stop = std::min(end, begin + step);
    std::byte* target = output.data + begin * output.element_bytes;
    ForEachBlock(launch.operands, output.sizes, begin, stop,
                 [&](Cursor* cursors, int64_t rows, int64_t columns) {
                   std::byte*& data = cursors[launch.operands.size() - 1].data;
                   data = staged + (data - target);
                   Apply(cursors, rows, columns);
                 });
    StorePastCache(target, staged, (stop - begin) * output.element_bytes);
  }
}

bool Loop::ShouldStream(const sim::Launch& launch) {
  const sim::Operand& output = launch.operands.back();
  const auto is_output = [&](const sim::Operand& operand) {
    return operand.begin() == output.data;
  };
  return Product(output.sizes) * output.element_bytes >= kLeastStreamedBytes &&
         output.access == sim::Access::kWrite && IsDense(output) &&
         std::ranges::count_if(launch.operands, is_output) == 1;
}

void Loop::FinishStreaming() { _mm_sfence(); }

absl::Status PlanPointwise(Compiler& compiler, const CardlessFormula& formula,
                           Dtype common, sim::Launch& launch) {
  LoopSpec spec(formula, LaneType(common));
  for (const sim::Operand& operand : launch.operands) spec.Add(operand, common);
  ABSL_ASSIGN_OR_RETURN(launch.kernel, compiler.GetLoop(spec, launch.op));
  return absl::OkStatus();
}

}  // namespace cardless::launch
