#include "core/launch/matrix/contraction.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/launch/index_space.h"
#include "core/launch/scratch.h"
#include "sim/bytes.h"

namespace cardless::launch {
namespace {

Batch MakeBatch(const sim::Operands& operands, OperandIndex index,
                size_t batch_rank, size_t row_rank) {
  const auto axis = [&](size_t begin, size_t count) {
    return Axis(std::span(operands[index].sizes).subspan(begin, count),
                std::span(operands[index].strides).subspan(begin, count));
  };
  return {index, axis(0, batch_rank), axis(batch_rank, row_rank),
          axis(batch_rank + row_rank, std::dynamic_extent)};
}

bool HaveValidDtypes(const sim::Operands& operands) {
  if (std::ranges::all_of(operands, IsFloat, DtypeOf)) return true;
  return Contains(1 << kCardlessI8 | 1 << kCardlessU8, DtypeOf(operands[kA])) &&
         DtypeOf(operands[kB]) == kCardlessI8 &&
         DtypeOf(operands[kC]) == kCardlessI32 &&
         DtypeOf(operands.back()) == kCardlessI32;
}

absl::Status CheckShapes(ContractionRanks ranks,
                         const sim::Operands& operands) {
  const sim::Dims& a = operands[kA].sizes;
  const sim::Dims& c = operands[kC].sizes;
  const int outer = ranks.batch + ranks.rows;
  bool valid = std::min({ranks.batch, ranks.rows, ranks.depth}) >= 0 &&
               std::ssize(a) == outer + ranks.depth && std::ssize(c) >= outer;
  if (valid) {
    sim::Dims b(a.begin(), a.begin() + ranks.batch);
    b.insert(b.end(), a.begin() + outer, a.end());
    b.insert(b.end(), c.begin() + outer, c.end());
    valid = operands[kB].sizes == b && operands.back().sizes == c &&
            std::equal(c.begin(), c.begin() + outer, a.begin()) &&
            HaveValidDtypes(operands);
  }
  if (valid) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "[", absl::StrJoin(a, ", "), "] and [",
      absl::StrJoin(operands[kB].sizes, ", "), "] do not contract to [",
      absl::StrJoin(c, ", "), "], or their dtypes do not"));
}

// The dimensions of K may be summed in any order, so they are sorted to follow
// A's layout in memory.
void SortKDimensions(ContractionRanks ranks, sim::Operands& operands) {
  const sim::Operand a = operands[kA];
  const sim::Operand b = operands[kB];
  const int in_a = ranks.batch + ranks.rows;
  sim::Dims order(ranks.depth);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t dim) { return a.strides[in_a + dim]; });
  for (int i = 0; i < ranks.depth; ++i) {
    operands[kA].sizes[in_a + i] = operands[kB].sizes[ranks.batch + i] =
        a.sizes[in_a + order[i]];
    operands[kA].strides[in_a + i] = a.strides[in_a + order[i]];
    operands[kB].strides[ranks.batch + i] = b.strides[ranks.batch + order[i]];
  }
}

class StoringEpilogue final : public Epilogue {
 public:
  StoringEpilogue(const NativeKernels& native, const Batch& c,
                  const sim::Launch& launch)
      : native_(native), c_(c), launch_(launch) {}

  void Finish(int64_t batch, Range rows, Range columns,
              const Panels& sums) const override {
    c_.Get(launch_, batch).Scatter(native_, rows, columns, sums);
  }

  Streams StreamsAt(int64_t batch, int64_t row, int64_t column) const override {
    if (!c_.rows.is_one_run() || !c_.columns.is_contiguous()) return {};
    const Matrix c = c_.Get(launch_, batch);
    return {{c.At(row, column), SizeOf(c.dtype),
             c.rows.stride() * SizeOf(c.dtype)}};
  }

 private:
  const NativeKernels& native_;
  const Batch& c_;
  const sim::Launch& launch_;
};

// Passes the blocks of a rearranged contraction to an epilogue that expects
// those of the original.
class RestoringEpilogue final : public Epilogue {
 public:
  RestoringEpilogue(const NativeKernels& native, const Arrangement& arrangement,
                    const Contraction& original, const Epilogue& next)
      : native_(native),
        arrangement_(arrangement),
        original_(original),
        next_(next) {}

  void Finish(int64_t batch, Range rows, Range columns,
              const Panels& sums) const override {
    if (!arrangement_.is_transposed) return Unfold(batch, rows, columns, sums);
    // A few columns are transposed at a time, so that they stay in L1.
    constexpr int64_t kColumnsAtOnce = 64;
    const Scratch scratch;
    const int64_t bytes = SizeOf(sums.dtype);
    const int64_t pitch = sim::RoundUp(rows.count, kCacheLine / bytes);
    const Panels turned = Panels::Dense(
        Scratch::Take(kColumnsAtOnce * pitch * bytes), sums.dtype, pitch);
    for (int64_t at = 0; at < columns.count; at += kColumnsAtOnce) {
      const Range part = {columns.begin + at,
                          std::min(kColumnsAtOnce, columns.count - at)};
      native_.transpose(
          {turned.data, sums.dtype, 1, pitch},
          {sums.data + at * bytes, sums.dtype, 1, sums.row_stride}, rows.count,
          part.count);
      // NOLINTNEXTLINE(readability-suspicious-call-argument): they are swapped.
      Unfold(batch, part, rows, turned);
    }
  }

  Streams StreamsAt(int64_t, int64_t, int64_t) const override { return {}; }

 private:
  void Unfold(int64_t batch, Range rows, Range columns, Panels sums) const {
    const bool in_rows = arrangement_.folds_into_rows;
    if (!in_rows && !arrangement_.folds_into_columns)
      return next_.Finish(batch, rows, columns, sums);
    const int64_t size = in_rows ? original_.rows() : original_.columns();
    const Range whole = in_rows ? rows : columns;
    for (int64_t at = whole.begin; at < whole.end();) {
      const Range part = {at % size,
                          std::min(size - at % size, whole.end() - at)};
      next_.Finish(at / size, in_rows ? part : rows, in_rows ? columns : part,
                   sums);
      sums.data +=
          part.count * (in_rows ? sums.row_bytes() : SizeOf(sums.dtype));
      at += part.count;
    }
  }

  const NativeKernels& native_;
  const Arrangement& arrangement_;
  const Contraction& original_;
  const Epilogue& next_;
};

KernelOrError ChooseKernel(Compiler& compiler, ContractionRanks ranks,
                           sim::Launch& launch) {
  if (ranks.depth > 1) SortKDimensions(ranks, launch.operands);
  Contraction contraction(ranks, launch.operands);
  // Epilogues run along the rows of C, so those should be contiguous. An
  // integer GEMM is never transposed, because A may be unsigned while B is
  // signed.
  const Batch& c = contraction.c;
  if (IsFloat(contraction.accumulator_type) && c.rows.size() > 1 &&
      c.rows.stride() == 1 &&
      (c.columns.stride() != 1 || c.columns.size() == 1)) {
    contraction.Transpose();
  }
  ABSL_ASSIGN_OR_RETURN(auto kernel,
                        PlanDotProducts(compiler, contraction, launch));
  if (kernel != nullptr) return kernel;
  return PlanBlocks(compiler, std::move(contraction), launch);
}

}  // namespace

Matrix Batch::Get(const sim::Launch& launch, int64_t index) const {
  const sim::Operand& view = launch.operands[operand];
  return {view.data + batch.Offset(index) * view.element_bytes, DtypeOf(view),
          rows, columns};
}

Contraction::Contraction(ContractionRanks ranks, const sim::Operands& operands)
    : accumulator_type(LaneType(DtypeOf(operands[kC]))),
      a(MakeBatch(operands, kA, ranks.batch, ranks.rows)),
      b(MakeBatch(operands, kB, ranks.batch, ranks.depth)),
      c(MakeBatch(operands, kC, ranks.batch, ranks.rows)) {
  if (operands.size() > kAddend)
    addend = MakeBatch(operands, kAddend, ranks.batch, ranks.rows);
}

double Contraction::multiplications() const {
  return static_cast<double>(c.batch.size() * rows() * columns()) *
         static_cast<double>(k_size());
}

void Contraction::Transpose() {
  a = std::exchange(b, a.Transposed()).Transposed();
  c = c.Transposed();
  if (addend) addend = addend->Transposed();
}

void Contraction::FoldBatch(bool into_columns) {
  const auto fold = [&](Batch& operand) {
    Axis& axis = into_columns ? operand.columns : operand.rows;
    axis = axis.Inside(std::exchange(operand.batch, Axis()));
  };
  fold(into_columns ? b : a);
  (into_columns ? a : b).batch = Axis();
  fold(c);
  if (addend) fold(*addend);
}

Arrangement::Arrangement(Contraction&& given, bool folds, bool transposes)
    : gemm(std::move(given)), is_transposed(transposes) {
  if (folds || transposes) original = gemm;
  if (folds) {
    folds_into_rows = gemm.b.is_one_matrix();
    folds_into_columns = !folds_into_rows;
    gemm.FoldBatch(folds_into_columns);
  }
  if (transposes) gemm.Transpose();
}

void ContractionKernel::Run(const sim::Launch& launch, sim::ThreadPool& pool,
                            const Epilogue& epilogue) const {
  const RestoringEpilogue restoring(native_, arrangement_, contraction(),
                                    epilogue);
  Compute({launch, pool, arrangement_.original ? restoring : epilogue,
           /*writes_c=*/false});
}

absl::Status ContractionKernel::Run(const sim::Launch& launch,
                                    sim::ThreadPool& pool) const {
  Compute({launch, pool, StoringEpilogue(native_, gemm_.c, launch),
           /*writes_c=*/true});
  return absl::OkStatus();
}

int ContractionKernel::Threads(const Job& job, double grain) const {
  return static_cast<int>(std::clamp<double>(gemm_.multiplications() / grain, 1,
                                             job.launch.threads));
}

void ContractionKernel::Initialise(const Job& job, int64_t batch, Range rows,
                                   Range columns, const Panels& sums) const {
  if (gemm_.addend)
    return gemm_.addend->Get(job.launch, batch)
        .Gather(native_, rows, columns, sums);
  for (int64_t row = 0; row < rows.count; ++row) {
    std::memset(sums.FromRow(row).data, 0, columns.count * SizeOf(sums.dtype));
  }
}

absl::Status PlanContraction(Compiler& compiler, ContractionRanks ranks,
                             sim::Launch& launch) {
  ABSL_RETURN_IF_ERROR(CheckShapes(ranks, launch.operands));
  ABSL_ASSIGN_OR_RETURN(launch.kernel, ChooseKernel(compiler, ranks, launch));
  return absl::OkStatus();
}

}  // namespace cardless::launch
