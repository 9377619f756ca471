// A GEMM with few rows whose B is contiguous along K, such as a linear layer
// while a model decodes. It is bound by memory, so B is read once, in place and
// in its own dtype.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "core/launch/index_space.h"
#include "core/launch/matrix/contraction.h"
#include "core/launch/scratch.h"
#include "jit/ir/microkernel.h"
#include "sim/bytes.h"
#include "sim/thread_pool.h"

namespace cardless::launch {
namespace {

using jit::kDotColumns;
using jit::kDotRows;

// With more rows than this, it pays to pack B.
constexpr int64_t kMostRows = 4 * kDotRows;
// With a shorter K, summing the lanes takes longer than the multiplications.
constexpr int64_t kLeastK = 32;
constexpr int64_t kMaxTaskColumns = 256;
constexpr double kGrain = 1 << 15;
constexpr int64_t kTasksPerThread = 4;
constexpr int64_t kFloatBytes = sizeof(float);

class DotProductKernel : public ContractionKernel {
 public:
  DotProductKernel(Compiler& compiler, Arrangement&& arrangement)
      : ContractionKernel(compiler, std::move(arrangement)),
        lanes_(native_.register_bytes / kFloatBytes),
        padded_k_(sim::RoundUp(gemm_.k_size(), lanes_)) {}

  absl::Status Compile(Dtype b, std::string_view op) {
    const bool has_edges =
        padded_k_ != gemm_.k_size() || gemm_.columns() % kDotColumns != 0;
    for (const int64_t rows :
         {std::min<int64_t>(gemm_.rows(), kDotRows), gemm_.rows() % kDotRows}) {
      if (rows == 0 || in_place_[rows - 1].function != nullptr) continue;
      ABSL_ASSIGN_OR_RETURN(in_place_[rows - 1],
                            compiler_.GetMicrokernel(
                                jit::DotTile{b, static_cast<int>(rows)}, op));
      if (!has_edges) continue;
      ABSL_ASSIGN_OR_RETURN(
          on_copy_[rows - 1],
          compiler_.GetMicrokernel(
              jit::DotTile{kCardlessF32, static_cast<int>(rows)}, op));
    }
    return absl::OkStatus();
  }

 private:
  using Kernels = Microkernel<jit::DotFunction>[kDotRows];

  void Compute(const Job& job) const override {
    const int threads = Threads(job, kGrain);
    const int64_t batches = gemm_.c.batch.size();
    const int64_t wanted =
        threads == 1 ? 1 : sim::CeilDiv(threads * kTasksPerThread, batches);
    const int64_t parts = std::min(
        std::max(wanted, sim::CeilDiv(gemm_.columns(), kMaxTaskColumns)),
        sim::CeilDiv(gemm_.columns(), kDotColumns));
    job.pool.ParallelFor(threads, batches * parts, [&](int64_t i) {
      RunTask(job, i / parts,
              Part(gemm_.columns(), kDotColumns, parts, i % parts));
    });
  }

  // Copies a block to scratch memory as F32, padded with zeros to whole tiles
  // and vectors.
  Panels Copy(const Matrix& from, Range rows, int64_t padded_rows,
              Range slice) const {
    const int64_t pitch = sim::RoundUp(slice.count, lanes_);
    const Panels copy = Panels::Dense(
        Scratch::Take(padded_rows * pitch * kFloatBytes), kCardlessF32, pitch);
    if (pitch != slice.count || padded_rows != rows.count)
      std::memset(copy.data, 0, padded_rows * copy.row_bytes());
    from.Gather(native_, rows, slice, copy);
    return copy;
  }

  void RunTask(const Job& job, int64_t batch, Range columns) const {
    const Scratch scratch;
    const Range rows = {0, gemm_.rows()};
    const int64_t width = sim::RoundUp(columns.count, kDotColumns);
    const Panels a = Copy(gemm_.a.Get(job.launch, batch), rows, rows.count,
                          {0, gemm_.k_size()});
    const Matrix b = gemm_.b.Get(job.launch, batch).Transposed();
    const Panels sums = Panels::Dense(
        Scratch::Take(rows.count * width * kFloatBytes), kCardlessF32, width);
    Initialise(job, batch, rows, columns, sums);

    const auto add = [&](const Kernels& kernels, const Panels& weights,
                         Range part, Range slice) {
      for (int64_t column = 0; column < part.count; column += kDotColumns) {
        for (int64_t row = 0; row < rows.count; row += kDotRows) {
          const jit::DotArguments arguments = {
              a.FromRow(row).data + slice.begin * kFloatBytes,
              a.row_bytes(),
              weights.FromRow(column).data,
              weights.row_bytes(),
              sums.FromRow(row).data +
                  (part.begin - columns.begin + column) * kFloatBytes,
              sums.row_bytes(),
              sim::RoundUp(slice.count, lanes_)};
          kernels[std::min<int64_t>(kDotRows, rows.count - row) - 1].function(
              &arguments);
        }
      }
    };
    const auto add_edge = [&](Range part, Range slice) {
      if (part.count == 0 || slice.count == 0) return;
      add(on_copy_, Copy(b, part, sim::RoundUp(part.count, kDotColumns), slice),
          part, slice);
    };
    const Range whole_tiles = {columns.begin,
                               columns.count - columns.count % kDotColumns};
    const Range whole_vectors = {0, gemm_.k_size() - gemm_.k_size() % lanes_};
    add(in_place_,
        Panels::Dense(b.At(columns.begin, 0), b.dtype, b.rows.stride()),
        whole_tiles, whole_vectors);
    add_edge({whole_tiles.end(), columns.count - whole_tiles.count},
             whole_vectors);
    add_edge(columns,
             {whole_vectors.end(), gemm_.k_size() - whole_vectors.count});
    job.epilogue.Finish(batch, rows, columns, sums);
  }

  const int64_t lanes_;
  const int64_t padded_k_;
  // Each array is indexed by the tile's rows, less one. The second serves the
  // edges of B, which are copied.
  Kernels in_place_;
  Kernels on_copy_;
};

bool Suits(const Matrix& a, const Matrix& b) {
  return b.dtype != kCardlessF64 && a.rows.size() <= kMostRows &&
         b.rows.size() >= kLeastK && b.rows.is_contiguous() &&
         b.columns.is_one_run();
}

}  // namespace

KernelOrError PlanDotProducts(Compiler& compiler,
                              const Contraction& contraction,
                              const sim::Launch& launch) {
  // Only this long a K makes up for writing C across its rows.
  constexpr int64_t kLeastTransposedK = 256;
  if (contraction.accumulator_type != kCardlessF32) return nullptr;
  const Matrix a = contraction.a.Get(launch, 0);
  const Matrix b = contraction.b.Get(launch, 0);
  const bool transposes = !Suits(a, b);
  if (transposes && (contraction.k_size() < kLeastTransposedK ||
                     !Suits(b.Transposed(), a.Transposed())))
    return nullptr;
  // This kernel copies all of A, and shares out only the columns. So it leaves
  // a very deep product of few sums to the kernel that cuts K.
  if (contraction.k_size() >= 1 << 16 && contraction.c.batch.size() == 1 &&
      std::max(a.rows.size(), b.columns.size()) <= kMostRows)
    return nullptr;
  // A B that a whole batch shares has to be read once, and not for each item.
  const int64_t batch = contraction.c.batch.size();
  const bool folds =
      batch > 1 && (transposes ? contraction.a.is_one_matrix() &&
                                     !contraction.b.is_one_matrix()
                               : contraction.b.is_one_matrix());
  if (folds && batch * (transposes ? b.columns : a.rows).size() > kMostRows)
    return nullptr;
  auto kernel = std::make_shared<DotProductKernel>(
      compiler, Arrangement(Contraction(contraction), folds, transposes));
  ABSL_RETURN_IF_ERROR(kernel->Compile((transposes ? a : b).dtype, launch.op));
  return kernel;
}

}  // namespace cardless::launch
