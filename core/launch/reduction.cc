#include "core/launch/reduction.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "core/launch/kernels.h"
#include "core/launch/scratch.h"
#include "sim/bytes.h"

namespace cardless::launch {
namespace {

using jit::Pattern;

// If the innermost dimension is reduced, each row goes into this many
// accumulators, which are then merged. The number is the same on every ISA.
constexpr int64_t kRowLanes = kCardlessRowLanes;
constexpr int64_t kShortestRow = 16;
constexpr int64_t kRowPartLength = 512 * kRowLanes;
constexpr int64_t kOutputsPerMerge = 64;

// Otherwise a tile of adjacent outputs is accumulated down the columns. It
// takes a few rows at a time, so that the hardware prefetcher can follow the
// reads.
constexpr int64_t kColumnPartLength = 1024;
constexpr int64_t kColumnTile = 1024;
constexpr int64_t kElementsPerStep = 8 * kColumnTile;

// Returns `count` of the operand's dimensions, starting at `first`.
sim::Operand Along(sim::Operand operand, size_t first, size_t count) {
  for (sim::Dims* dims : {&operand.sizes, &operand.strides}) {
    *dims = sim::Dims(dims->begin() + first, dims->begin() + first + count);
  }
  return operand;
}

}  // namespace

ReductionKernel::ReductionKernel(const CardlessReduce& reduce,
                                 const sim::Operands& operands,
                                 const NativeKernels& native)
    : native_(native),
      type_(LaneType(reduce.dtype)),
      state_bytes_(SizeOf(type_)),
      inputs_(reduce.step->input_count - 1) {
  const CardlessLanes identity = {reinterpret_cast<char*>(identity_), 0, -1};
  PrecompiledLanes(*reduce.init, type_)(&identity, 1, sizeof identity_);
  SplitDimensions(operands);
}

void ReductionKernel::SplitDimensions(const sim::Operands& operands) {
  const sim::Operand& output = operands.back();
  const sim::Dims& sizes = operands.front().sizes;
  const auto along = [&](sim::Operand operand, bool reduced) {
    for (size_t dim = 0; dim < sizes.size(); ++dim) {
      const bool is_reduced = output.sizes[dim] == 1;
      operand.sizes[dim] = is_reduced == reduced ? sizes[dim] : 1;
    }
    return operand;
  };
  for (int i = 0; i < inputs_; ++i) {
    reduced_.operands.push_back(along(operands[i], true));
    kept_.operands.push_back(along(operands[i], false));
  }
  kept_.operands.push_back(output);
  Coalesce(reduced_.operands);
  Coalesce(kept_.operands);

  along_rows_ =
      kept_.sizes().empty() ||
      (!reduced_.sizes().empty() && reduced_.sizes()[0] >= kShortestRow &&
       reduced_.operands[0].strides[0] <= kept_.operands[0].strides[0]);
}

absl::Status ReductionKernel::Compile(Compiler& compiler,
                                      const CardlessReduce& reduce,
                                      const sim::Launch& launch) {
  const sim::Operands& operands = launch.operands;
  LoopSpec step(*reduce.step, type_);
  step.Add(type_, along_rows_ ? Pattern::kCycled : Pattern::kCarried);
  for (int i = 0; i < inputs_; ++i)
    step.Add((along_rows_ ? reduced_ : kept_).operands[i], reduce.dtype);

  LoopSpec merge(*reduce.merge, type_);
  for (int i = 0; i < 3; ++i) merge.Add(type_, Pattern::kContiguous);

  LoopSpec finish(*reduce.finish, type_);
  finish.Add(type_, Pattern::kContiguous);
  for (size_t i = inputs_; i + 1 < operands.size(); ++i)
    finish.Add(operands[i], reduce.dtype);
  finish.Add(output(), reduce.dtype);

  ABSL_ASSIGN_OR_RETURN(step_, compiler.GetLoop(step, launch.op));
  ABSL_ASSIGN_OR_RETURN(merge_, compiler.GetLoop(merge, launch.op));
  ABSL_ASSIGN_OR_RETURN(finish_, compiler.GetLoop(finish, launch.op));
  return absl::OkStatus();
}

sim::Operands ReductionKernel::Inputs() const {
  sim::Operands inputs;
  for (int i = 0; i < inputs_; ++i) {
    sim::Operand& input =
        inputs.emplace_back((along_rows_ ? reduced_ : kept_).operands[i]);
    const sim::Operand& outer = (along_rows_ ? kept_ : reduced_).operands[i];
    input.sizes.insert(input.sizes.end(), outer.sizes.begin(),
                       outer.sizes.end());
    input.strides.insert(input.strides.end(), outer.strides.begin(),
                         outer.strides.end());
  }
  return inputs;
}

std::shared_ptr<ReductionKernel> ReductionKernel::WithStep(
    std::shared_ptr<const Loop> step,
    std::span<const sim::Operand> inputs) const {
  auto fused = std::make_shared<ReductionKernel>(*this);
  fused->step_ = std::move(step);
  fused->inputs_ = static_cast<int>(inputs.size());
  fused->reduced_ = fused->kept_ = {};
  const size_t reduced = reduced_.sizes().size();
  const size_t kept = kept_.sizes().size();
  for (const sim::Operand& input : inputs) {
    fused->reduced_.operands.push_back(
        Along(input, along_rows_ ? 0 : kept, reduced));
    fused->kept_.operands.push_back(
        Along(input, along_rows_ ? reduced : 0, kept));
  }
  fused->kept_.operands.push_back(output());
  return fused;
}

int64_t ReductionKernel::part_length() const {
  return along_rows_ ? kRowPartLength : kColumnPartLength;
}

int64_t ReductionKernel::parts() const {
  return std::max<int64_t>(1, sim::CeilDiv(length(), part_length()));
}

absl::Status ReductionKernel::Run(const sim::Launch& launch,
                                  sim::ThreadPool& pool) const {
  const int64_t count = outputs();
  const Scratch scratch;
  std::byte* states = Scratch::Take(parts() * count * state_bytes_);
  ForRanges(launch, pool, parts() * count, std::min(length(), part_length()),
            [&](int64_t at, int64_t end) {
              while (at < end) {
                const int64_t some = std::min(end - at, count - at % count);
                Accumulate(at / count, at % count, some,
                           states + at * state_bytes_, [](int64_t) {});
                at += some;
              }
            });
  Merge(states, parts(), count);
  ForRanges(launch, pool, count, 1, [&](int64_t begin, int64_t end) {
    Finish(launch, states + begin * state_bytes_, begin, end);
  });
  return absl::OkStatus();
}

void ReductionKernel::RunOutputs(const sim::Launch& launch, int64_t begin,
                                 int64_t end, Progress progress) const {
  const int64_t count = end - begin;
  const Scratch scratch;
  std::byte* states = Scratch::Take(parts() * count * state_bytes_);
  for (int64_t part = 0; part < parts(); ++part)
    Accumulate(part, begin, count, states + part * count * state_bytes_,
               progress);
  Merge(states, parts(), count);
  Finish(launch, states, begin, end);
}

void ReductionKernel::Initialise(std::byte* states, int64_t count) const {
  native_.convert({states, type_},
                  {const_cast<std::byte*>(identity_), type_, 0}, 1, count);
}

// Returns how many bytes a block of the reduced dimensions is from the start of
// the input.
ptrdiff_t ReductionKernel::Offset(const Cursor* block, int input) const {
  return block[input].data - reduced_.operands[input].begin();
}

void ReductionKernel::Accumulate(int64_t part, int64_t output, int64_t outputs,
                                 std::byte* states, Progress progress) const {
  const int64_t begin = part * part_length();
  const Work work = {output, outputs,
                     begin,  std::min(length(), begin + part_length()),
                     states, progress};
  along_rows_ ? AccumulateRows(work) : AccumulateColumns(work);
}

void ReductionKernel::AccumulateRows(const Work& work) const {
  alignas(kCardlessVectorBytes)
      std::byte lanes[kOutputsPerMerge * kRowLanes * sizeof(double)];
  for (int64_t done = 0; done < work.outputs; done += kOutputsPerMerge) {
    const int64_t first = work.output + done;
    const int64_t count = std::min(kOutputsPerMerge, work.outputs - done);
    Initialise(lanes, count * kRowLanes);
    ForEachBlock(
        reduced_.operands, reduced_.sizes(), work.begin, work.end,
        [&](const Cursor* block, int64_t rows, int64_t columns) {
          std::byte* next = lanes;
          ForEachBlock(
              kept_.operands, kept_.sizes(), first, first + count,
              [&](const Cursor* origin, int64_t runs, int64_t outputs) {
                for (int64_t run = 0; run < runs; ++run) {
                  AccumulateRun({block, rows, columns}, origin, run, outputs,
                                next, work.progress);
                  next += outputs * kRowLanes * state_bytes_;
                }
              });
        });
    MergeLanes(work.states + done * state_bytes_, lanes, count);
  }
}

// Accumulates a block of the reduced dimensions, for some evenly spaced
// outputs.
void ReductionKernel::AccumulateRun(const Block& block, const Cursor* origin,
                                    int64_t run, int64_t outputs,
                                    std::byte* lanes, Progress progress) const {
  // One call of the step takes either the only row of several outputs, or all
  // the rows of one output.
  const bool is_flat = block.rows == 1;
  const int64_t step =
      is_flat ? sim::CeilDiv(step_->elements_per_call(), block.columns) : 1;
  const int64_t pitch = kRowLanes * state_bytes_;
  Cursor cursors[kMaxLoopOperands];
  for (int64_t output = 0; output < outputs; output += step) {
    cursors[0] = {lanes + output * pitch, state_bytes_, is_flat ? pitch : 0};
    for (int i = 0; i < inputs_; ++i) {
      cursors[1 + i] = {
          origin[i].data + run * origin[i].row_stride +
              output * origin[i].stride + Offset(block.cursors, i),
          block.cursors[i].stride,
          is_flat ? origin[i].stride : block.cursors[i].row_stride};
    }
    const int64_t rows =
        is_flat ? std::min(step, outputs - output) : block.rows;
    progress(rows * block.columns);
    step_->Apply(cursors, rows, block.columns);
  }
}

void ReductionKernel::AccumulateColumns(const Work& work) const {
  Initialise(work.states, work.outputs);
  const int64_t width = kept_.sizes()[0];
  for (int64_t done = 0; done < work.outputs;) {
    const int64_t output = work.output + done;
    const int64_t columns =
        std::min({kColumnTile, work.outputs - done, width - output % width});
    Cursor origin[kMaxLoopOperands];
    Seek(kept_.operands, kept_.sizes(), output, origin);
    Cursor cursors[kMaxLoopOperands];
    cursors[0] = {work.states + done * state_bytes_, state_bytes_, 0};

    // The columns of a reduced block are the rows of the step's loop.
    const auto accumulate_block = [&](const Cursor* block, int64_t runs,
                                      int64_t length) {
      const int64_t step = kElementsPerStep / columns;
      for (int64_t run = 0; run < runs; ++run) {
        for (int64_t row = 0; row < length; row += step) {
          for (int i = 0; i < inputs_; ++i) {
            cursors[1 + i] = {origin[i].data + Offset(block, i) +
                                  run * block[i].row_stride +
                                  row * block[i].stride,
                              origin[i].stride, block[i].stride};
          }
          step_->Apply(cursors, std::min(step, length - row), columns);
        }
      }
    };
    ForEachBlock(reduced_.operands, reduced_.sizes(), work.begin, work.end,
                 accumulate_block);
    done += columns;
  }
}

// Merges the kRowLanes accumulators of each row. It transposes them first, so
// that one vector operation serves many rows.
void ReductionKernel::MergeLanes(std::byte* states, std::byte* lanes,
                                 int64_t rows) const {
  const int64_t pitch = sim::RoundUp(rows, kCardlessVectorBytes / state_bytes_);
  alignas(kCardlessVectorBytes)
      std::byte parts[kRowLanes * kOutputsPerMerge * sizeof(double)];
  Initialise(lanes + rows * kRowLanes * state_bytes_,
             (pitch - rows) * kRowLanes);
  const Dtype word = state_bytes_ == 4 ? kCardlessF32 : kCardlessF64;
  native_.transpose({parts, word, 1, pitch}, {lanes, word, 1, kRowLanes}, pitch,
                    kRowLanes);
  Merge(parts, kRowLanes, pitch);
  std::memcpy(states, parts, rows * state_bytes_);
}

// Merges the parts into the first. Each has `outputs` accumulators.
void ReductionKernel::Merge(std::byte* states, int64_t parts,
                            int64_t outputs) const {
  for (int64_t left = parts; left > 1;) {
    const auto kept =
        static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(left - 1)));
    const Cursor low = {states, state_bytes_, 0};
    const Cursor cursors[] = {
        low, {states + kept * outputs * state_bytes_, state_bytes_, 0}, low};
    merge_->Apply(cursors, 1, (left - kept) * outputs);
    left = kept;
  }
}

void ReductionKernel::Finish(const sim::Launch& launch, const std::byte* states,
                             int64_t begin, int64_t end) const {
  const std::span operands = std::span(launch.operands).subspan(inputs_);
  Cursor cursors[kCardlessMaxOperands];
  for (size_t i = 1; i < operands.size(); ++i)
    cursors[i] = {operands[i - 1].begin(), 0, 0};
  ForEachBlock({&output(), 1}, kept_.sizes(), begin, end,
               [&](const Cursor* target, int64_t rows, int64_t columns) {
                 cursors[0] = {const_cast<std::byte*>(states), state_bytes_,
                               columns * state_bytes_};
                 cursors[operands.size()] = *target;
                 finish_->Apply(cursors, rows, columns);
                 states += rows * columns * state_bytes_;
               });
}

absl::Status PlanReduction(Compiler& compiler, const CardlessReduce& reduce,
                           sim::Launch& launch) {
  auto kernel = std::make_shared<ReductionKernel>(reduce, launch.operands,
                                                  compiler.native());
  ABSL_RETURN_IF_ERROR(kernel->Compile(compiler, reduce, launch));
  launch.kernel = std::move(kernel);
  return absl::OkStatus();
}

}  // namespace cardless::launch
