// A reduction runs in three stages, each a Loop:
//   fold    each part of the reduced range into a state for each output,
//   merge   the parts' states, pairwise,
//   finish  the states into the output.
// The parts have a fixed length, so the thread count changes no bit.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "core/launch/index_space.h"
#include "core/launch/kernels.h"
#include "core/launch/loop.h"
#include "core/launch/scratch.h"
#include "sim/bytes.h"

namespace cardless::launch {
namespace {

using jit::Pattern;

// When the innermost dimension is reduced, a row is folded onto this many
// lanes, which are then merged. It is the same on every ISA.
constexpr int64_t kRowLanes = 64;
constexpr int64_t kShortestRow = 16;
constexpr int64_t kRowPartLength = 512 * kRowLanes;
constexpr int64_t kOutputsPerMerge = 32;

// Otherwise a tile of adjacent outputs is folded down the columns, a few rows
// at a time, which keeps the reads within what the prefetcher can follow.
constexpr int64_t kColumnPartLength = 1024;
constexpr int64_t kColumnTile = 1024;
constexpr int64_t kElementsPerFold = 8 * kColumnTile;

// Operands seen along some of their dimensions.
struct Space {
  int64_t count() const { return Product(sizes()); }
  const sim::Dims& sizes() const { return operands.back().sizes; }

  sim::Operands operands;
};

class ReductionKernel : public sim::Kernel {
 public:
  ReductionKernel(const CardlessReduce& reduce, const sim::Operands& operands,
                  const NativeKernels& native)
      : native_(native),
        type_(LaneType(reduce.dtype)),
        state_bytes_(SizeOf(type_)),
        inputs_(reduce.step->input_count - 1) {
    const CardlessLanes identity = {reinterpret_cast<char*>(identity_), 0, -1};
    PrecompiledLanes(*reduce.init, type_)(&identity, 1, sizeof identity_);
    SplitDimensions(operands);
  }

  absl::Status Compile(Compiler& compiler, const CardlessReduce& reduce,
                       const sim::Launch& launch) {
    const sim::Operands& operands = launch.operands;
    LoopSpec fold(*reduce.step, type_);
    fold.Add(type_, Pattern::kCarried);
    for (int i = 0; i < inputs_; ++i) {
      fold.Add((along_rows_ ? reduced_ : kept_).operands[i], reduce.dtype);
    }
    LoopSpec merge(*reduce.merge, type_);
    for (int i = 0; i < 3; ++i) merge.Add(type_, Pattern::kContiguous);
    LoopSpec finish(*reduce.finish, type_);
    finish.Add(type_, Pattern::kContiguous);
    for (size_t i = inputs_; i + 1 < operands.size(); ++i) {
      finish.Add(operands[i], reduce.dtype);
    }
    finish.Add(kept_.operands.back(), reduce.dtype);

    ABSL_ASSIGN_OR_RETURN(fold_, compiler.GetLoop(fold, launch.op));
    ABSL_ASSIGN_OR_RETURN(merge_, compiler.GetLoop(merge, launch.op));
    ABSL_ASSIGN_OR_RETURN(finish_, compiler.GetLoop(finish, launch.op));
    return absl::OkStatus();
  }

  bool generated() const override { return fold_->generated(); }

  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const override {
    const int64_t outputs = kept_.count();
    const int64_t length = reduced_.count();
    const int64_t part_length =
        along_rows_ ? kRowPartLength : kColumnPartLength;
    const int64_t parts =
        std::max<int64_t>(1, sim::CeilDiv(length, part_length));
    const Scratch scratch;
    std::byte* states = Scratch::Take(parts * outputs * state_bytes_);

    const int64_t cost = std::min(length, part_length);
    ForRanges(launch, pool, parts * outputs, cost,
              [&](int64_t at, int64_t end) {
                while (at < end) {
                  const int64_t start = at / outputs * part_length;
                  const Work work = {
                      .output = at % outputs,
                      .outputs = std::min(end - at, outputs - at % outputs),
                      .begin = start,
                      .end = std::min(length, start + part_length),
                      .states = states + at * state_bytes_,
                  };
                  along_rows_ ? FoldRows(work) : FoldColumns(work);
                  at += work.outputs;
                }
              });
    MergeHalves(states, /*rows=*/1, parts, /*unit=*/outputs);
    Finish(launch, pool, states);
    return absl::OkStatus();
  }

 private:
  // The range [begin, end) of what is reduced, for some adjacent outputs.
  struct Work {
    int64_t output;
    int64_t outputs;
    int64_t begin;
    int64_t end;
    std::byte* states;
  };

  void SplitDimensions(const sim::Operands& operands) {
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

  void Initialise(std::byte* states, int64_t count) const {
    native_.convert({states, type_},
                    {const_cast<std::byte*>(identity_), type_, 0}, 1, count);
  }

  // How far `block`, a block of the reduced space, is from its start.
  ptrdiff_t Offset(const Cursor* block, int input) const {
    return block[input].data - reduced_.operands[input].data;
  }

  void FoldRows(const Work& work) const {
    const int64_t width = reduced_.sizes().empty() ? 1 : reduced_.sizes()[0];
    const int64_t lanes = std::min(kRowLanes, std::max<int64_t>(width, 1));
    alignas(kCardlessVectorBytes)
        std::byte rows[kOutputsPerMerge * kRowLanes * sizeof(double)];
    for (int64_t done = 0; done < work.outputs; done += kOutputsPerMerge) {
      const int64_t count = std::min(kOutputsPerMerge, work.outputs - done);
      Initialise(rows, count * lanes);
      for (int64_t i = 0; i < count; ++i) {
        FoldRow(work, work.output + done + i, rows + i * lanes * state_bytes_,
                lanes);
      }
      MergeHalves(rows, count, lanes, /*unit=*/1);
      native_.convert({work.states + done * state_bytes_, type_},
                      {rows, type_, lanes}, 1, count);
    }
  }

  void FoldRow(const Work& work, int64_t output, std::byte* state,
               int64_t lanes) const {
    Cursor origin[kCardlessMaxOperands];
    Seek(kept_.operands, kept_.sizes(), output, origin);
    Cursor cursors[kCardlessMaxOperands];
    cursors[0] = {state, state_bytes_, 0};
    const auto fold_block = [&](const Cursor* block, int64_t rows,
                                int64_t columns) {
      // Each call takes either one row, cut into pieces as long as the lanes,
      // or one such piece of every row.
      const auto fold = [&](int64_t row, int64_t column, bool one_row,
                            int64_t count, int64_t width) {
        for (int i = 0; i < inputs_; ++i) {
          const auto [data, stride, row_stride] = block[i];
          cursors[1 + i] = {origin[i].data + Offset(block, i) +
                                row * row_stride + column * stride,
                            stride, one_row ? lanes * stride : row_stride};
        }
        fold_->Apply(cursors, count, width);
      };
      const int64_t pieces = columns / lanes;
      for (int64_t i = 0; i < std::min(rows, pieces); ++i) {
        rows <= pieces ? fold(i, 0, true, pieces, lanes)
                       : fold(0, i * lanes, false, rows, lanes);
      }
      if (columns % lanes != 0) {
        fold(0, pieces * lanes, false, rows, columns % lanes);
      }
    };
    ForEachBlock(reduced_.operands, reduced_.sizes(), work.begin, work.end,
                 fold_block);
  }

  void FoldColumns(const Work& work) const {
    Initialise(work.states, work.outputs);
    const int64_t width = kept_.sizes()[0];
    for (int64_t done = 0; done < work.outputs;) {
      const int64_t output = work.output + done;
      const int64_t columns =
          std::min({kColumnTile, work.outputs - done, width - output % width});
      Cursor origin[kCardlessMaxOperands];
      Seek(kept_.operands, kept_.sizes(), output, origin);
      Cursor cursors[kCardlessMaxOperands];
      cursors[0] = {work.states + done * state_bytes_, state_bytes_, 0};
      // The columns of the reduced space are the rows of the fold.
      const auto fold_block = [&](const Cursor* block, int64_t runs,
                                  int64_t length) {
        const int64_t step = kElementsPerFold / columns;
        for (int64_t run = 0; run < runs; ++run) {
          for (int64_t row = 0; row < length; row += step) {
            for (int i = 0; i < inputs_; ++i) {
              cursors[1 + i] = {origin[i].data + Offset(block, i) +
                                    run * block[i].row_stride +
                                    row * block[i].stride,
                                origin[i].stride, block[i].stride};
            }
            fold_->Apply(cursors, std::min(step, length - row), columns);
          }
        }
      };
      ForEachBlock(reduced_.operands, reduced_.sizes(), work.begin, work.end,
                   fold_block);
      done += columns;
    }
  }

  // Each row has that many groups of `unit` states. Merges them into the first.
  void MergeHalves(std::byte* states, int64_t rows, int64_t groups,
                   int64_t unit) const {
    const int64_t row_stride = groups * unit * state_bytes_;
    while (groups > 1) {
      const auto kept = static_cast<int64_t>(
          std::bit_floor(static_cast<uint64_t>(groups - 1)));
      const Cursor low = {states, state_bytes_, row_stride};
      const Cursor high = {states + kept * unit * state_bytes_, state_bytes_,
                           row_stride};
      const Cursor cursors[] = {low, high, low};
      merge_->Apply(cursors, rows, (groups - kept) * unit);
      groups = kept;
    }
  }

  void Finish(const sim::Launch& launch, sim::ThreadPool& pool,
              std::byte* states) const {
    sim::Operands operands(1);
    sim::Operand& state = operands.front();
    state.element_bytes = state_bytes_;
    state.data = states;
    int64_t stride = 1;
    for (const int64_t size : kept_.sizes()) {
      state.strides.push_back(std::exchange(stride, stride * size));
    }
    operands.insert(operands.end(), launch.operands.begin() + inputs_,
                    launch.operands.end() - 1);
    operands.push_back(kept_.operands.back());
    ForEachBlockInParallel(
        launch, pool, operands,
        [&](const Cursor* cursors, int64_t rows, int64_t columns) {
          finish_->Apply(cursors, rows, columns);
        });
  }

  const NativeKernels& native_;
  const Dtype type_;
  const int64_t state_bytes_;
  const int inputs_;
  std::byte identity_[kCardlessVectorBytes];
  Space reduced_;  // Of the inputs.
  Space kept_;     // Of the inputs, then the output.
  bool along_rows_ = false;
  std::shared_ptr<const Loop> fold_;
  std::shared_ptr<const Loop> merge_;
  std::shared_ptr<const Loop> finish_;
};

}  // namespace

absl::Status PlanReduction(Compiler& compiler, const CardlessReduce& reduce,
                           sim::Launch& launch) {
  auto kernel = std::make_shared<ReductionKernel>(reduce, launch.operands,
                                                  compiler.native());
  ABSL_RETURN_IF_ERROR(kernel->Compile(compiler, reduce, launch));
  launch.kernel = std::move(kernel);
  return absl::OkStatus();
}

}  // namespace cardless::launch
