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
constexpr int64_t kShortestSummedRow = 4;
constexpr int64_t kRowPartLength = 512 * kRowLanes;
constexpr int64_t kOutputsPerMerge = 64;

// Otherwise a tile of adjacent outputs is accumulated down the columns. It
// takes a few rows at a time, so that the hardware prefetcher can follow the
// reads.
constexpr int64_t kColumnPartLength = 1024;
constexpr int64_t kShortestColumnPart = 64;
constexpr int64_t kShortParts = 8;
constexpr int64_t kColumnTile = 1024;
constexpr int64_t kMostColumnsInShortParts = 8 * kColumnTile;
constexpr int64_t kElementsPerStep = 8 * kColumnTile;

// Returns `count` of the operand's dimensions, starting at `first`.
sim::Operand Along(sim::Operand operand, size_t first, size_t count) {
  for (sim::Dims* dims : {&operand.sizes, &operand.strides}) {
    *dims = sim::Dims(dims->begin() + first, dims->begin() + first + count);
  }
  return operand;
}

// Gives a view the memory, or the captured value, of a launch's operand.
void Relocate(sim::Operand& view, const sim::Operand& operand) {
  view.allocation = operand.allocation;
  std::memcpy(view.value, operand.value, sizeof view.value);
}

// Returns whether the formula only adds its two inputs.
bool IsAddition(const CardlessFormula& merge, Dtype type) {
  struct Tracer : CardlessTracer {
    int instructions = 0;
    int additions = 0;
  } tracer = {{[](CardlessTracer* self, CardlessOpcode opcode, Dtype, int32_t a,
                  int32_t b, int32_t, int64_t) {
    auto& counts = *static_cast<Tracer*>(self);
    counts.additions += opcode == kCardlessAdd && a + b == 1 ? 1 : 0;
    return 1 + ++counts.instructions;
  }}};
  constexpr int32_t kInputs[] = {0, 1};
  int32_t output = 0;
  merge.trace(&tracer, type, kInputs, &output);
  return tracer.instructions == 1 && tracer.additions == 1 && output == 2;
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
  SplitDimensions(operands, IsFloat(type_) && reduce.step->stored_dtypes != 0 &&
                                IsAddition(*reduce.merge, type_));
}

void ReductionKernel::SplitDimensions(const sim::Operands& operands,
                                      bool sums) {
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

  const bool folds =
      sums && reduced_.sizes().size() == 1 && length() <= kLongestUncutRow;
  along_rows_ =
      kept_.sizes().empty() ||
      (!reduced_.sizes().empty() &&
       reduced_.sizes()[0] >= (folds ? kShortestSummedRow : kShortestRow) &&
       reduced_.operands[0].strides[0] <= kept_.operands[0].strides[0]);
  if (folds) row_lanes_ = 1;
}

ReductionKernel::Bound ReductionKernel::Bind(const sim::Launch& launch) const {
  Bound views = {reduced_, kept_};
  for (int i = 0; i < inputs_; ++i) {
    Relocate(views.reduced.operands[i], launch.operands[i]);
    Relocate(views.kept.operands[i], launch.operands[i]);
  }
  Relocate(views.kept.operands.back(), launch.operands.back());
  return views;
}

absl::Status ReductionKernel::Compile(Compiler& compiler,
                                      const CardlessReduce& reduce,
                                      const sim::Launch& launch) {
  const sim::Operands& operands = launch.operands;
  LoopSpec step(*reduce.step, type_);
  step.Add(type_, !along_rows_      ? Pattern::kCarried
                  : row_lanes_ == 1 ? Pattern::kSummed
                                    : Pattern::kCycled);
  for (int i = 0; i < inputs_; ++i)
    step.Add((along_rows_ ? reduced_ : kept_).operands[i], reduce.dtype);

  LoopSpec merge(*reduce.merge, type_);
  for (int i = 0; i < 3; ++i) merge.Add(type_, Pattern::kContiguous);

  LoopSpec finish(*reduce.finish, type_);
  finish.Add(type_, Pattern::kContiguous);
  for (size_t i = inputs_; i + 1 < operands.size(); ++i)
    finish.Add(operands[i], reduce.dtype);
  finish.Add(kept_.operands.back(), reduce.dtype);

  ABSL_ASSIGN_OR_RETURN(step_, compiler.GetLoop(step, launch.op));
  ABSL_ASSIGN_OR_RETURN(merge_, compiler.GetLoop(merge, launch.op));
  ABSL_ASSIGN_OR_RETURN(finish_, compiler.GetLoop(finish, launch.op));
  return absl::OkStatus();
}

sim::Operands ReductionKernel::Inputs(const sim::Launch& launch) const {
  sim::Operands inputs;
  for (int i = 0; i < inputs_; ++i) {
    sim::Operand& input =
        inputs.emplace_back((along_rows_ ? reduced_ : kept_).operands[i]);
    const sim::Operand& outer = (along_rows_ ? kept_ : reduced_).operands[i];
    input.sizes.insert(input.sizes.end(), outer.sizes.begin(),
                       outer.sizes.end());
    input.strides.insert(input.strides.end(), outer.strides.begin(),
                         outer.strides.end());
    Relocate(input, launch.operands[i]);
  }
  return inputs;
}

sim::Operand ReductionKernel::Output(const sim::Launch& launch) const {
  sim::Operand output = kept_.operands.back();
  Relocate(output, launch.operands.back());
  return output;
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
  fused->kept_.operands.push_back(kept_.operands.back());
  return fused;
}

int64_t ReductionKernel::part_length() const {
  if (along_rows_) return kRowPartLength;
  // With few columns, the threads need several parts to get whole rows each.
  return outputs() > kMostColumnsInShortParts
             ? kColumnPartLength
             : std::clamp(sim::CeilDiv(length(), kShortParts),
                          kShortestColumnPart, kColumnPartLength);
}

int64_t ReductionKernel::parts() const {
  return std::max<int64_t>(1, sim::CeilDiv(length(), part_length()));
}

absl::Status ReductionKernel::Run(const sim::Launch& launch,
                                  sim::ThreadPool& pool) const {
  const int64_t count = outputs();
  if (parts() == 1) {
    // Each few outputs are finished while their accumulators are in the cache.
    constexpr int64_t kOutputsAtOnce = 4 * kColumnTile;
    ForRanges(launch, pool, count, length(), [&](int64_t begin, int64_t end) {
      for (; begin < end; begin += kOutputsAtOnce)
        RunOutputs(launch, begin, std::min(end, begin + kOutputsAtOnce),
                   [](int64_t) {});
    });
    return absl::OkStatus();
  }
  const Bound views = Bind(launch);
  const Scratch scratch;
  std::byte* states = Scratch::Take(parts() * count * state_bytes_);
  ForRanges(launch, pool, parts() * count, std::min(length(), part_length()),
            [&](int64_t at, int64_t end) {
              while (at < end) {
                const int64_t some = std::min(end - at, count - at % count);
                Accumulate(views, at / count, at % count, some,
                           states + at * state_bytes_, [](int64_t) {});
                at += some;
              }
            });
  Merge(states, parts(), count);
  ForRanges(launch, pool, count, 1, [&](int64_t begin, int64_t end) {
    Finish(launch, views, states + begin * state_bytes_, begin, end);
  });
  return absl::OkStatus();
}

void ReductionKernel::RunOutputs(const sim::Launch& launch, int64_t begin,
                                 int64_t end, Progress progress) const {
  const int64_t count = end - begin;
  const Bound views = Bind(launch);
  const Scratch scratch;
  std::byte* states = Scratch::Take(parts() * count * state_bytes_);
  for (int64_t part = 0; part < parts(); ++part)
    Accumulate(views, part, begin, count, states + part * count * state_bytes_,
               progress);
  Merge(states, parts(), count);
  Finish(launch, views, states, begin, end);
}

void ReductionKernel::Initialise(std::byte* states, int64_t count) const {
  native_.convert({states, type_},
                  {const_cast<std::byte*>(identity_), type_, 0}, 1, count);
}

void ReductionKernel::Accumulate(const Bound& views, int64_t part,
                                 int64_t output, int64_t outputs,
                                 std::byte* states, Progress progress) const {
  const int64_t begin = part * part_length();
  const Work work = {views,
                     output,
                     outputs,
                     begin,
                     std::min(length(), begin + part_length()),
                     states,
                     progress};
  along_rows_ ? AccumulateRows(work) : AccumulateColumns(work);
}

void ReductionKernel::AccumulateRows(const Work& work) const {
  alignas(kCardlessVectorBytes)
      std::byte unmerged[kOutputsPerMerge * kRowLanes * sizeof(double)];
  const auto& [reduced, kept] = work.views;
  const int64_t most = kOutputsPerMerge * kRowLanes / row_lanes_;
  for (int64_t done = 0; done < work.outputs; done += most) {
    const int64_t first = work.output + done;
    const int64_t count = std::min(most, work.outputs - done);
    std::byte* states = work.states + done * state_bytes_;
    std::byte* lanes = row_lanes_ == 1 ? states : unmerged;
    Initialise(lanes, count * row_lanes_);
    ForEachBlock(
        reduced.operands, reduced.sizes(), work.begin, work.end,
        [&](const Cursor* block, int64_t rows, int64_t columns) {
          std::byte* next = lanes;
          ForEachBlock(
              kept.operands, kept.sizes(), first, first + count,
              [&](const Cursor* origin, int64_t runs, int64_t outputs) {
                for (int64_t run = 0; run < runs; ++run) {
                  AccumulateRun(work, {block, rows, columns}, origin, run,
                                outputs, next);
                  next += outputs * row_lanes_ * state_bytes_;
                }
              });
        });
    if (row_lanes_ > 1) MergeLanes(states, lanes, count);
  }
}

// Accumulates a block of the reduced dimensions, for some evenly spaced
// outputs.
void ReductionKernel::AccumulateRun(const Work& work, const Block& block,
                                    const Cursor* origin, int64_t run,
                                    int64_t outputs, std::byte* lanes) const {
  // One call of the step takes one row of several outputs, unless the rows of
  // one output are nearer to each other. Then it takes all of those.
  const bool is_flat =
      block.rows == 1 ||
      (outputs > 1 && origin[0].stride < block.cursors[0].row_stride);
  const int64_t step =
      is_flat ? sim::CeilDiv(Loop::kElementsPerCall, block.columns) : 1;
  const int64_t pitch = row_lanes_ * state_bytes_;
  Cursor cursors[kMaxLoopOperands];
  for (int64_t row = 0; row < (is_flat ? block.rows : 1); ++row) {
    for (int64_t output = 0; output < outputs; output += step) {
      cursors[0] = {lanes + output * pitch, state_bytes_, is_flat ? pitch : 0};
      for (int i = 0; i < inputs_; ++i) {
        const Cursor& along = block.cursors[i];
        cursors[1 + i] = {
            origin[i].data + run * origin[i].row_stride +
                output * origin[i].stride +
                work.views.Offset(block.cursors, i) + row * along.row_stride,
            along.stride, is_flat ? origin[i].stride : along.row_stride};
      }
      const int64_t rows =
          is_flat ? std::min(step, outputs - output) : block.rows;
      work.progress(rows * block.columns);
      step_->Apply(cursors, rows, block.columns);
    }
  }
}

void ReductionKernel::AccumulateColumns(const Work& work) const {
  Initialise(work.states, work.outputs);
  const auto& [reduced, kept] = work.views;
  const int64_t width = kept.sizes()[0];
  for (int64_t done = 0; done < work.outputs;) {
    const int64_t output = work.output + done;
    const int64_t columns =
        std::min({kColumnTile, work.outputs - done, width - output % width});
    Cursor origin[kMaxLoopOperands];
    Seek(kept.operands, kept.sizes(), output, origin);
    Cursor cursors[kMaxLoopOperands];
    cursors[0] = {work.states + done * state_bytes_, state_bytes_, 0};

    // The columns of a reduced block are the rows of the step's loop.
    const auto accumulate_block = [&](const Cursor* block, int64_t runs,
                                      int64_t length) {
      const int64_t step = kElementsPerStep / columns;
      for (int64_t run = 0; run < runs; ++run) {
        for (int64_t row = 0; row < length; row += step) {
          for (int i = 0; i < inputs_; ++i) {
            cursors[1 + i] = {origin[i].data + work.views.Offset(block, i) +
                                  run * block[i].row_stride +
                                  row * block[i].stride,
                              origin[i].stride, block[i].stride};
          }
          step_->Apply(cursors, std::min(step, length - row), columns);
        }
      }
    };
    ForEachBlock(reduced.operands, reduced.sizes(), work.begin, work.end,
                 accumulate_block);
    done += columns;
  }
}

// Merges the kRowLanes accumulators of each row. It transposes them first, so
// that one vector operation serves many rows.
void ReductionKernel::MergeLanes(std::byte* states, std::byte* lanes,
                                 int64_t rows) const {
  if (rows == 1) {
    Merge(lanes, kRowLanes, 1);
    return void(std::memcpy(states, lanes, state_bytes_));
  }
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

void ReductionKernel::Finish(const sim::Launch& launch, const Bound& views,
                             const std::byte* states, int64_t begin,
                             int64_t end) const {
  const std::span operands = std::span(launch.operands).subspan(inputs_);
  Cursor cursors[kCardlessMaxOperands];
  for (size_t i = 1; i < operands.size(); ++i)
    cursors[i] = {operands[i - 1].begin(), 0, 0};
  ForEachBlock({&views.kept.operands.back(), 1}, kept_.sizes(), begin, end,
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
