// What the matrix engine's algorithms share. A contraction is a batched GEMM in
// which each index (the batch, M, N and K) may span several tensor dimensions.

#ifndef CARDLESS_CORE_LAUNCH_MATRIX_CONTRACTION_H_
#define CARDLESS_CORE_LAUNCH_MATRIX_CONTRACTION_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/launch/compiler.h"
#include "core/launch/kernels.h"
#include "core/launch/matrix/matrix.h"
#include "sim/launch.h"

namespace cardless::launch {

// The positions of the operands in a contraction's launch.
enum OperandIndex : uint8_t { kA, kB, kC, kAddend };

// An operand, seen as a batch of matrices.
struct Batch {
  Batch Transposed() const { return {operand, batch, columns, rows}; }
  Matrix Get(const sim::Launch& launch, int64_t index) const;
  bool is_one_matrix() const {
    return batch.size() == 1 || (batch.is_one_run() && batch.stride() == 0);
  }

  OperandIndex operand;
  Axis batch;
  Axis rows;
  Axis columns;
};

// Describes c = addend + a b.
struct Contraction {
  Contraction(ContractionRanks ranks, const sim::Operands& operands);

  int64_t rows() const { return c.rows.size(); }
  int64_t columns() const { return c.columns.size(); }
  int64_t k_size() const { return a.columns.size(); }
  double multiplications() const;
  // Swaps rows and columns, so that the same result is computed as b' a'.
  void Transpose();
  // Makes the batch part of the columns if `into_columns` is set, which needs
  // an A that is one matrix. Otherwise it becomes part of the rows, which needs
  // such a B.
  void FoldBatch(bool into_columns);

  Dtype accumulator_type;
  Batch a;
  Batch b;
  Batch c;
  std::optional<Batch> addend;
};

// A contraction, and the equivalent one that an algorithm runs. Epilogues see
// only the first.
struct Arrangement {
  // Rearranges `given`, by folding its batch first and then transposing it.
  Arrangement(Contraction&& given, bool folds, bool transposes);

  Contraction gemm;
  std::optional<Contraction> original;  // It is absent if it would be `gemm`.
  bool folds_into_rows = false;
  bool folds_into_columns = false;
  bool is_transposed;
};

// Receives each finished block of accumulators while it is still in the cache.
class Epilogue {
 public:
  using Streams = absl::InlinedVector<jit::Cursor, 8>;

  virtual void Finish(int64_t batch, Range rows, Range columns,
                      const Panels& sums) const = 0;
  // Returns the contiguous rows that Finish() will touch from this corner on,
  // so that the GEMM can prefetch them.
  virtual Streams StreamsAt(int64_t batch, int64_t row,
                            int64_t column) const = 0;

 protected:
  ~Epilogue() = default;
};

class ContractionKernel : public sim::Kernel {
 public:
  const Contraction& contraction() const {
    return arrangement_.original ? *arrangement_.original : gemm_;
  }
  bool generated() const final { return compiler_.generates(); }

  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const final;
  // Hands the results to `epilogue` instead of writing C.
  void Run(const sim::Launch& launch, sim::ThreadPool& pool,
           const Epilogue& epilogue) const;

 protected:
  struct Job {
    const sim::Launch& launch;
    sim::ThreadPool& pool;
    const Epilogue& epilogue;
    // If this is set, the epilogue only copies to C, so a kernel may write C
    // directly instead.
    bool writes_c;
  };

  ContractionKernel(Compiler& compiler, Arrangement&& arrangement)
      : compiler_(compiler),
        native_(compiler.native()),
        arrangement_(std::move(arrangement)) {}

  virtual void Compute(const Job& job) const = 0;

  // Returns how many threads to use, so that each has at least `grain`
  // multiplications.
  int Threads(const Job& job, double grain) const;
  // Sets a block of sums to the addend, or to zero.
  void Initialise(const Job& job, int64_t batch, Range rows, Range columns,
                  const Panels& sums) const;

  Compiler& compiler_;
  const NativeKernels& native_;
  const Arrangement arrangement_;
  const Contraction& gemm_ = arrangement_.gemm;
};

using KernelOrError = absl::StatusOr<std::shared_ptr<const ContractionKernel>>;

// These are the algorithms, in the order of preference. PlanDotProducts()
// returns null for a launch that it does not suit, and PlanBlocks() takes any.
// They decide by shapes, strides, dtypes and the ISA alone.
KernelOrError PlanDotProducts(Compiler& compiler,
                              const Contraction& contraction,
                              const sim::Launch& launch);
KernelOrError PlanBlocks(Compiler& compiler, Contraction&& contraction,
                         const sim::Launch& launch);

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_MATRIX_CONTRACTION_H_
