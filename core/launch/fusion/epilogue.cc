#include "core/launch/fusion/epilogue.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "core/launch/footprint.h"
#include "core/launch/scratch.h"

namespace cardless::launch {
namespace {

// Returns whether the epilogue writes over an input of the GEMM. That is
// common, because the allocator often gives a freed input's memory to the next
// operator's result.
bool IsOverwritten(const sim::Operand& input, const sim::Operands& operands) {
  return !IsWritten(input) &&
         std::ranges::any_of(operands, [&](const sim::Operand& operand) {
           return Conflict(input, operand);
         });
}

class LoopEpilogue final : public Epilogue {
 public:
  LoopEpilogue(const Loop& loop, const sim::Operands& operands)
      : loop_(loop), operands_(operands) {}

  void Finish(int64_t batch, Range rows, Range columns,
              const Panels& sums) const override {
    Cursor cursors[kMaxLoopOperands];
    cursors[0] = {sums.data, SizeOf(sums.dtype), sums.row_bytes()};
    SeekTo(batch, rows.begin, columns.begin, cursors + 1);
    loop_.Apply(cursors, rows.count, columns.count);
  }

  Streams StreamsAt(int64_t batch, int64_t row, int64_t column) const override {
    Cursor cursors[kMaxLoopOperands];
    SeekTo(batch, row, column, cursors);
    Streams streams;
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (cursors[i].stride == SizeOf(DtypeOf(operands_[i])) &&
          cursors[i].row_stride != 0)
        streams.push_back(cursors[i]);
    }
    return streams;
  }

 private:
  void SeekTo(int64_t batch, int64_t row, int64_t column,
              Cursor* cursors) const {
    const sim::Dims& sizes = operands_.back().sizes;
    Seek(operands_, sizes, (batch * sizes[1] + row) * sizes[0] + column,
         cursors);
  }

  const Loop& loop_;
  const sim::Operands& operands_;
};

class EpilogueKernel : public sim::Kernel {
 public:
  EpilogueKernel(sim::Launch gemm, std::shared_ptr<const Loop> loop)
      : gemm_(std::move(gemm)), loop_(std::move(loop)) {}

  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const override {
    const Scratch scratch;
    sim::Launch gemm = gemm_;
    for (sim::Operand& input : gemm.operands) {
      if (IsOverwritten(input, launch.operands))
        MoveToScratch(input, launch, pool);
    }
    static_cast<const ContractionKernel&>(*gemm.kernel)
        .Run(gemm, pool, LoopEpilogue(*loop_, launch.operands));
    return absl::OkStatus();
  }

  bool generated() const override { return loop_->generated(); }

 private:
  static void MoveToScratch(sim::Operand& input, const sim::Launch& launch,
                            sim::ThreadPool& pool) {
    const int64_t bytes = Footprint(input).bytes();
    std::byte* copy = Scratch::Take(bytes);
    ForRanges(launch, pool, bytes, 1, [&](int64_t begin, int64_t end) {
      std::memcpy(copy + begin, input.data + begin, end - begin);
    });
    input.data = copy;
    input.allocation = sim::kHostMemory;
  }

  const sim::Launch gemm_;
  const std::shared_ptr<const Loop> loop_;
};

}  // namespace

std::optional<Space> EpilogueSpace(const Contraction& contraction) {
  const Batch& c = contraction.c;
  if (!c.rows.is_one_run() || !c.columns.is_one_run()) return std::nullopt;
  Space space = {{c.columns.size(), c.rows.size()},
                 {c.columns.stride(), c.rows.stride()}};
  space.sizes.insert(space.sizes.end(), c.batch.sizes().begin(),
                     c.batch.sizes().end());
  space.steps.insert(space.steps.end(), c.batch.strides().begin(),
                     c.batch.strides().end());
  return space;
}

std::shared_ptr<const sim::Kernel> WithEpilogue(
    const sim::Launch& gemm, std::shared_ptr<const Loop> loop,
    const sim::Operands& operands) {
  // An overwritten input has to be copied first. If it is much larger than C,
  // that costs more than the pass over C that fusion saves.
  constexpr int64_t kLargestCopy = 2;
  const int64_t saved = Footprint(gemm.operands[kC]).bytes();
  for (const sim::Operand& input : gemm.operands) {
    if (IsOverwritten(input, operands) &&
        Footprint(input).bytes() > kLargestCopy * saved)
      return nullptr;
  }
  return std::make_shared<EpilogueKernel>(gemm, std::move(loop));
}

}  // namespace cardless::launch
