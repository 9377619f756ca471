// A few rows times weights whose depth is contiguous: a linear layer while a
// model decodes. Memory bounds it, so the weights are read once, in place and
// in their own dtype.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "core/launch/index_space.h"
#include "core/launch/matrix/contraction.h"
#include "core/launch/scratch.h"
#include "jit/dot_emitter.h"
#include "sim/bytes.h"
#include "sim/thread_pool.h"

namespace cardless::launch {
namespace {

using jit::kDotColumns;
using jit::kDotRows;

// Beyond this, packing the weights repays.
constexpr int64_t kMostRows = 4 * kDotRows;
// Below this, adding up the lanes takes longer than the products.
constexpr int64_t kLeastDepth = 32;
constexpr int64_t kMaxTaskColumns = 256;
constexpr double kGrain = 1 << 15;
constexpr int64_t kTasksPerThread = 4;
constexpr int64_t kFloatBytes = sizeof(float);

class DotProductKernel : public ContractionKernel {
 public:
  DotProductKernel(Compiler& compiler, const Contraction& contraction)
      : ContractionKernel(compiler, contraction),
        lanes_(jit::DotLanes(compiler.isa())),
        padded_depth_(sim::RoundUp(of_.depth(), lanes_)) {}

  absl::Status Compile(Dtype b, std::string_view op) {
    const bool has_edges =
        padded_depth_ != of_.depth() || of_.columns() % kDotColumns != 0;
    for (const int64_t rows :
         {std::min<int64_t>(of_.rows(), kDotRows), of_.rows() % kDotRows}) {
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
    const int64_t batches = of_.c.batch.size();
    const int64_t wanted =
        threads == 1 ? 1 : sim::CeilDiv(threads * kTasksPerThread, batches);
    const int64_t parts =
        std::min(std::max(wanted, sim::CeilDiv(of_.columns(), kMaxTaskColumns)),
                 sim::CeilDiv(of_.columns(), kDotColumns));
    job.pool.ParallelFor(threads, batches * parts, [&](int64_t i) {
      RunTask(job, i / parts,
              Part(of_.columns(), kDotColumns, parts, i % parts));
    });
  }

  // In scratch, padded with zeros to whole tiles and vectors.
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
    const Range rows = {0, of_.rows()};
    const int64_t width = sim::RoundUp(columns.count, kDotColumns);
    const Panels a =
        Copy(of_.a.Get(job.launch, batch), rows, rows.count, {0, of_.depth()});
    const Matrix b = of_.b.Get(job.launch, batch).Transposed();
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
    const Range whole_vectors = {0, of_.depth() - of_.depth() % lanes_};
    add(in_place_,
        Panels::Dense(b.At(columns.begin, 0), b.dtype, b.rows.stride()),
        whole_tiles, whole_vectors);
    add_edge({whole_tiles.end(), columns.count - whole_tiles.count},
             whole_vectors);
    add_edge(columns, {whole_vectors.end(), of_.depth() - whole_vectors.count});
    job.epilogue.Finish(batch, rows, columns, sums);
  }

  const int64_t lanes_;
  const int64_t padded_depth_;
  // By their rows.
  Kernels in_place_;
  Kernels on_copy_;
};

}  // namespace

KernelOrError PlanDotProducts(Compiler& compiler,
                              const Contraction& contraction,
                              const sim::Launch& launch) {
  const Dtype b = DtypeOf(launch.operands[contraction.b.operand]);
  if (contraction.sum_type != kCardlessF32 || b == kCardlessF64 ||
      contraction.rows() > kMostRows || contraction.depth() < kLeastDepth ||
      !contraction.b.rows.is_contiguous() ||
      !contraction.b.columns.is_one_run()) {
    return nullptr;
  }
  auto kernel = std::make_shared<DotProductKernel>(compiler, contraction);
  ABSL_RETURN_IF_ERROR(kernel->Compile(b, launch.op));
  return kernel;
}

}  // namespace cardless::launch
