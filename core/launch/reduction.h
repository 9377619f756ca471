#ifndef CARDLESS_CORE_LAUNCH_REDUCTION_H_
#define CARDLESS_CORE_LAUNCH_REDUCTION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/launch/compiler.h"
#include "core/launch/index_space.h"
#include "core/launch/loop.h"
#include "core/plugin/abi.h"
#include "sim/launch.h"

namespace cardless::launch {

// A reduction runs in three stages, each a Loop:
//   fold    each part of the reduced range into a state for each output,
//   merge   the parts' states, pairwise,
//   finish  the states into the output.
// The parts have a fixed length, so the thread count changes no bit.
class ReductionKernel : public sim::Kernel {
 public:
  // Is told the count of each few rows' elements, before they are folded.
  using Progress = absl::FunctionRef<void(int64_t elements)>;

  ReductionKernel(const CardlessReduce& reduce, const sim::Operands& operands,
                  const NativeKernels& native);
  absl::Status Compile(Compiler& compiler, const CardlessReduce& reduce,
                       const sim::Launch& launch);

  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const override;
  // Some of the outputs, on this thread. They get the same bits.
  void RunOutputs(const sim::Launch& launch, int64_t begin, int64_t end,
                  Progress progress) const;
  bool generated() const override { return fold_->generated(); }

  bool along_rows() const { return along_rows_; }
  int64_t outputs() const { return kept_.count(); }
  int64_t length() const { return reduced_.count(); }
  // Its first operand is the state, and the others are the inputs.
  const Loop& fold() const { return *fold_; }
  // The inputs, with the dimensions that the fold's vectors run along first.
  sim::Operands Inputs() const;
  const sim::Operand& output() const { return kept_.operands.back(); }

  // The same order of combining, by a fold that makes its elements from other
  // inputs. Those have the dimensions of Inputs().
  std::shared_ptr<ReductionKernel> WithFold(
      std::shared_ptr<const Loop> fold,
      std::span<const sim::Operand> inputs) const;

 private:
  // Operands seen along some of their dimensions.
  struct Views {
    int64_t count() const { return Product(sizes()); }
    const sim::Dims& sizes() const { return operands.back().sizes; }

    sim::Operands operands;
  };

  // The range [begin, end) of what is reduced, for some adjacent outputs.
  struct Work {
    int64_t output;
    int64_t outputs;
    int64_t begin;
    int64_t end;
    std::byte* states;
    Progress progress;
  };

  struct Block {
    const Cursor* cursors;
    int64_t rows;
    int64_t columns;
  };

  void SplitDimensions(const sim::Operands& operands);
  int64_t part_length() const;
  int64_t parts() const;
  void Initialise(std::byte* states, int64_t count) const;
  ptrdiff_t Offset(const Cursor* block, int input) const;

  void Fold(int64_t part, int64_t output, int64_t outputs, std::byte* states,
            Progress progress) const;
  void FoldRows(const Work& work) const;
  void FoldRun(const Block& block, const Cursor* origin, int64_t run,
               int64_t outputs, std::byte* lanes, Progress progress) const;
  void FoldColumns(const Work& work) const;
  void MergeLanes(std::byte* states, std::byte* lanes, int64_t rows) const;
  void Merge(std::byte* states, int64_t parts, int64_t outputs) const;
  void Finish(const sim::Launch& launch, const std::byte* states, int64_t begin,
              int64_t end) const;

  const NativeKernels& native_;
  const Dtype type_;
  const int64_t state_bytes_;
  int inputs_;
  alignas(double) std::byte identity_[kCardlessVectorBytes];
  Views reduced_;  // Of the inputs.
  Views kept_;     // Of the inputs, then the output.
  bool along_rows_ = false;
  std::shared_ptr<const Loop> fold_;
  std::shared_ptr<const Loop> merge_;
  std::shared_ptr<const Loop> finish_;
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_REDUCTION_H_
