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

// A reduction runs in three stages, each of which is a Loop:
//   step    accumulates each part of the reduced range, for each output;
//   merge   combines the accumulators of the parts, pairwise;
//   finish  turns the accumulators into the output.
// The shapes fix the length of the parts, so the thread count changes no bit.
// An accumulator is also called a state, as in the ABI.
class ReductionKernel : public sim::Kernel {
 public:
  // It is called before each few rows are accumulated, with their number of
  // elements.
  using Progress = absl::FunctionRef<void(int64_t elements)>;

  ReductionKernel(const CardlessReduce& reduce, const sim::Operands& operands,
                  const NativeKernels& native);
  absl::Status Compile(Compiler& compiler, const CardlessReduce& reduce,
                       const sim::Launch& launch);

  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const override;
  // Computes the outputs [begin, end) on this thread, with the same bits as
  // Run().
  void RunOutputs(const sim::Launch& launch, int64_t begin, int64_t end,
                  Progress progress) const;
  bool generated() const override { return step_->generated(); }

  bool along_rows() const { return along_rows_; }
  int64_t outputs() const { return kept_.count(); }
  int64_t length() const { return reduced_.count(); }
  // The step's first operand is the accumulator, and the others are the inputs.
  const Loop& step() const { return *step_; }
  // Returns the launch's inputs. The dimensions along which the step's vectors
  // run come first.
  sim::Operands Inputs(const sim::Launch& launch) const;
  sim::Operand Output(const sim::Launch& launch) const;

  // Returns a reduction that combines in the same order, but whose fused `step`
  // computes the elements from other inputs. Those have the dimensions of
  // Inputs().
  std::shared_ptr<ReductionKernel> WithStep(
      std::shared_ptr<const Loop> step,
      std::span<const sim::Operand> inputs) const;

 private:
  // Operands, restricted to some of their dimensions. The kernel's own have
  // stale addresses, since it serves every launch with the same layouts.
  struct Views {
    int64_t count() const { return Product(sizes()); }
    const sim::Dims& sizes() const { return operands.back().sizes; }

    sim::Operands operands;
  };

  // The views with the addresses of one launch.
  struct Bound {
    // Returns how many bytes a block of the reduced dimensions is from the
    // start of the input.
    ptrdiff_t Offset(const Cursor* block, int input) const {
      return block[input].data - reduced.operands[input].begin();
    }

    Views reduced;
    Views kept;
  };

  // The range [begin, end) of the reduced index, for some adjacent outputs.
  struct Work {
    const Bound& views;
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

  void SplitDimensions(const sim::Operands& operands, bool sums);
  int64_t part_length() const;
  int64_t parts() const;
  void Initialise(std::byte* states, int64_t count) const;
  Bound Bind(const sim::Launch& launch) const;

  void Accumulate(const Bound& views, int64_t part, int64_t output,
                  int64_t outputs, std::byte* states, Progress progress) const;
  void AccumulateRows(const Work& work) const;
  void AccumulateRun(const Work& work, const Block& block, const Cursor* origin,
                     int64_t run, int64_t outputs, std::byte* lanes) const;
  void AccumulateColumns(const Work& work) const;
  void MergeLanes(std::byte* states, std::byte* lanes, int64_t rows) const;
  void Merge(std::byte* states, int64_t parts, int64_t outputs) const;
  void Finish(const sim::Launch& launch, const Bound& views,
              const std::byte* states, int64_t begin, int64_t end) const;

  const NativeKernels& native_;
  const Dtype type_;
  const int64_t state_bytes_;
  int inputs_;
  alignas(double) std::byte identity_[kCardlessVectorBytes];
  Views reduced_;  // The inputs along the reduced dimensions.
  Views kept_;  // The inputs and then the output, along the other dimensions.
  bool along_rows_ = false;
  // The accumulators that the step keeps in memory for each row. A sum of a
  // short row has one, since its step adds them up in registers.
  int64_t row_lanes_ = kCardlessRowLanes;
  std::shared_ptr<const Loop> step_;
  std::shared_ptr<const Loop> merge_;
  std::shared_ptr<const Loop> finish_;
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_REDUCTION_H_
