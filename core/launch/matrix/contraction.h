// The matrix engine: what its algorithms share.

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

// Of a contraction's launch.
enum OperandIndex : uint8_t { kA, kB, kC, kAddend };

// An operand as a batch of matrices.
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

// c = addend + a b
struct Contraction {
  Contraction(ContractionRanks ranks, const sim::Operands& operands);

  int64_t rows() const { return c.rows.size(); }
  int64_t columns() const { return c.columns.size(); }
  int64_t depth() const { return a.columns.size(); }
  double multiplications() const;
  // The same sums, with rows and columns exchanged.
  void Transpose();

  Dtype sum_type;
  Batch a;
  Batch b;
  Batch c;
  std::optional<Batch> addend;
};

// Takes the finished sums, while they are still in the cache.
class Epilogue {
 public:
  using Streams = absl::InlinedVector<jit::Cursor, 8>;

  virtual void Finish(int64_t batch, Range rows, Range columns,
                      const Panels& sums) const = 0;
  // The contiguous rows that it touches from that corner on, which can be
  // fetched while the sums are made.
  virtual Streams StreamsAt(int64_t batch, int64_t row,
                            int64_t column) const = 0;

 protected:
  ~Epilogue() = default;
};

class ContractionKernel : public sim::Kernel {
 public:
  const Contraction& contraction() const { return of_; }
  bool generated() const final { return compiler_.generates(); }

  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const final;
  // C is not written.
  void Run(const sim::Launch& launch, sim::ThreadPool& pool,
           const Epilogue& epilogue) const {
    Compute({launch, pool, epilogue, /*writes_c=*/false});
  }

 protected:
  struct Job {
    const sim::Launch& launch;
    sim::ThreadPool& pool;
    const Epilogue& epilogue;
    bool writes_c;  // Then the epilogue only copies, and may be left out.
  };

  ContractionKernel(Compiler& compiler, Contraction contraction)
      : compiler_(compiler),
        native_(compiler.native()),
        of_(std::move(contraction)) {}

  virtual void Compute(const Job& job) const = 0;

  // As many as the work repays, at `grain` multiplications each.
  int Threads(const Job& job, double grain) const;
  // Sets a block of sums to the addend, or to zero.
  void Initialise(const Job& job, int64_t batch, Range rows, Range columns,
                  const Panels& sums) const;

  Compiler& compiler_;
  const NativeKernels& native_;
  const Contraction of_;
};

using KernelOrError = absl::StatusOr<std::shared_ptr<const ContractionKernel>>;

// The algorithms, best first. Each gives null for a launch that it does not
// suit, but the last. They go by shapes, strides, dtypes and the ISA alone.
KernelOrError PlanDotProducts(Compiler& compiler,
                              const Contraction& contraction,
                              const sim::Launch& launch);
KernelOrError PlanBlocks(Compiler& compiler, Contraction contraction,
                         const sim::Launch& launch);

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_MATRIX_CONTRACTION_H_
