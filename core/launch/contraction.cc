// The matrix engine. A task owns a block of C. For each slice of the depth it
// packs a block of B into panels that stay in L2, and sweeps it with a few rows
// of A at a time, which stay in L1. A is read in place where it can be: for a
// convolution it is the weights, and packing them would cost as much as using
// them. Packing B is also what gathers a convolution's patches.
//
// Only the slices of the depth affect rounding, and they depend on the shapes.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "core/launch/index_space.h"
#include "core/launch/kernels.h"
#include "core/launch/matrix.h"
#include "core/launch/scratch.h"
#include "sim/bytes.h"

namespace cardless::launch {
namespace {

using jit::kGemmRows;
using sim::CeilDiv;

constexpr int64_t kCacheLine = 64;
constexpr int64_t kPackedBBytes = 256 * sim::kKiB;
constexpr int64_t kDepthSliceBytes = 1536;
constexpr int64_t kPackedARows = 8 * kGemmRows;
// Bounds the scratch for a C that cannot take the sums directly.
constexpr int64_t kMaxBlockRows = 192 * kGemmRows;
// Fewer multiplications than this do not repay another thread.
constexpr double kGrain = 1 << 18;

enum OperandIndex : uint8_t { kA, kB, kC, kAddend };

// An operand as a batch of matrices.
struct Batch {
  Batch Transposed() const { return {operand, batch, columns, rows}; }

  Matrix Get(const sim::Launch& launch, int64_t index) const {
    const sim::Operand& view = launch.operands[operand];
    return {view.data + batch.Offset(index) * view.element_bytes, DtypeOf(view),
            rows, columns};
  }

  OperandIndex operand;
  Axis batch;
  Axis rows;
  Axis columns;
};

Batch MakeBatch(const sim::Operands& operands, OperandIndex index,
                size_t batch_rank, size_t row_rank) {
  const auto axis = [&](size_t begin, size_t count) {
    return Axis(std::span(operands[index].sizes).subspan(begin, count),
                std::span(operands[index].strides).subspan(begin, count));
  };
  return {index, axis(0, batch_rank), axis(batch_rank, row_rank),
          axis(batch_rank + row_rank, std::dynamic_extent)};
}

// Part `index` of `total`, cut as evenly as it goes at multiples of `unit`.
Range Part(int64_t total, int64_t unit, int64_t parts, int64_t index) {
  const int64_t units = CeilDiv(total, unit);
  const int64_t begin = units * index / parts * unit;
  return {begin, std::min(total, units * (index + 1) / parts * unit) - begin};
}

class ContractionKernel : public sim::Kernel {
 public:
  ContractionKernel(const Compiler& compiler, ContractionRanks ranks,
                    const sim::Operands& operands)
      : native_(compiler.native()),
        type_(LaneType(DtypeOf(operands[kC]))),
        element_bytes_(SizeOf(type_)),
        panel_columns_(jit::GemmPanelBytes(compiler.isa()) / element_bytes_),
        a_(MakeBatch(operands, kA, ranks.batch, ranks.rows)),
        b_(MakeBatch(operands, kB, ranks.batch, ranks.depth)),
        c_(MakeBatch(operands, kC, ranks.batch, ranks.rows)) {
    if (operands.size() > kAddend) {
      addend_ = MakeBatch(operands, kAddend, ranks.batch, ranks.rows);
    }
    // Vectors run along C's columns, so those should be the contiguous ones.
    if (c_.rows.size() > 1 && c_.rows.stride() == 1 &&
        (c_.columns.stride() != 1 || c_.columns.size() == 1)) {
      a_ = std::exchange(b_, a_.Transposed()).Transposed();
      c_ = c_.Transposed();
      if (addend_) addend_ = addend_->Transposed();
    }
    const auto is_in_place = [&](const Batch& batch) {
      return DtypeOf(operands[batch.operand]) == type_ &&
             batch.rows.is_one_run() && batch.columns.is_contiguous();
    };
    a_in_place_ = is_in_place(a_);
    c_in_place_ = is_in_place(c_);
    depth_slices_ = CeilDiv(depth() * element_bytes_, kDepthSliceBytes);
  }

  absl::Status Compile(Compiler& compiler, std::string_view op) {
    const int64_t heights[] = {rows() < kGemmRows ? 0 : kGemmRows,
                               rows() % kGemmRows};
    const int64_t widths[] = {columns() < panel_columns_ ? 0 : panel_columns_,
                              columns() % panel_columns_};
    for (const int i : {0, 1}) {
      for (const int j : {0, 1}) {
        if (heights[i] == 0 || widths[j] == 0) continue;
        ABSL_ASSIGN_OR_RETURN(
            microkernels_[i][j],
            compiler.GetMicrokernel({type_, static_cast<int>(heights[i]),
                                     static_cast<int>(widths[j])},
                                    op));
        generated_ = microkernels_[i][j].code != nullptr;
      }
    }
    return absl::OkStatus();
  }

  bool generated() const override { return generated_; }

  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const override {
    const double multiplications =
        static_cast<double>(c_.batch.size() * rows() * columns()) *
        static_cast<double>(depth());
    const auto threads = static_cast<int>(
        std::clamp<double>(multiplications / kGrain, 1, launch.threads));
    const auto [row_parts, column_parts] = Partition(threads);
    const int64_t blocks = row_parts * column_parts;
    pool.ParallelFor(threads, c_.batch.size() * blocks, [&](int64_t task) {
      const int64_t block = task % blocks;
      RunTask(
          launch, task / blocks,
          Part(rows(), kGemmRows, row_parts, block / column_parts),
          Part(columns(), panel_columns_, column_parts, block % column_parts));
    });
    return absl::OkStatus();
  }

 private:
  int64_t rows() const { return c_.rows.size(); }
  int64_t columns() const { return c_.columns.size(); }
  int64_t depth() const { return a_.columns.size(); }

  // Slices end at cache lines of A.
  int64_t depth_unit() const { return kCacheLine / element_bytes_; }
  int64_t longest_slice() const {
    return depth() == 0
               ? 1
               : sim::RoundUp(CeilDiv(depth(), depth_slices_), depth_unit());
  }

  // Into how many parts the rows and the columns are cut: the fewest that fit
  // the cache and give each thread as many tasks.
  std::pair<int64_t, int64_t> Partition(int threads) const {
    const int64_t panels = CeilDiv(columns(), panel_columns_);
    const int64_t panel_bytes = std::max<int64_t>(longest_slice(), 256) *
                                panel_columns_ * element_bytes_;
    int64_t column_parts = CeilDiv(panels, kPackedBBytes / panel_bytes);
    int64_t row_parts = CeilDiv(rows(), kMaxBlockRows);
    const auto is_balanced = [&] {
      const int64_t tasks = c_.batch.size() * row_parts * column_parts;
      return tasks % threads == 0 || tasks >= int64_t{8} * threads;
    };
    while (!is_balanced()) {
      // Cutting rows packs B again, and cutting columns reads A again.
      const bool can_cut_rows = row_parts < CeilDiv(rows(), kGemmRows);
      if (can_cut_rows && (column_parts == panels ||
                           rows() / row_parts > columns() / column_parts)) {
        ++row_parts;
      } else if (column_parts < panels) {
        ++column_parts;
      } else {
        break;
      }
    }
    return {row_parts, column_parts};
  }

  void RunTask(const sim::Launch& launch, int64_t batch, Range row_range,
               Range column_range) const {
    const Scratch scratch;
    const Matrix c = c_.Get(launch, batch);
    const int64_t width = sim::RoundUp(column_range.count, panel_columns_);
    const Panels sums =
        c_in_place_
            ? Panels{c.At(row_range.begin, column_range.begin), type_, width,
                     c.rows.stride()}
            : Panels{Scratch::Take(row_range.count * width * element_bytes_),
                     type_, width, width};
    if (addend_) {
      addend_->Get(launch, batch)
          .Gather(native_, row_range, column_range, sums);
    } else if (depth() == 0) {
      int64_t zero = 0;
      native_.convert({sums.data, type_, 1, sums.row_stride},
                      {reinterpret_cast<std::byte*>(&zero), type_, 0},
                      row_range.count, column_range.count);
    }

    const Panels packed_b = {
        Scratch::Take(longest_slice() * width * element_bytes_), type_,
        panel_columns_, panel_columns_};
    for (int64_t i = 0; i < depth_slices_; ++i) {
      const Range slice = Part(depth(), depth_unit(), depth_slices_, i);
      if (width != column_range.count) {
        // Whatever was in the unused lanes might be denormal, and so slow.
        const int64_t panel_bytes =
            slice.count * panel_columns_ * element_bytes_;
        std::memset(packed_b.data + (width / panel_columns_ - 1) * panel_bytes,
                    0, panel_bytes);
      }
      b_.Get(launch, batch).Gather(native_, slice, column_range, packed_b);
      Sweep(a_.Get(launch, batch), row_range, slice, packed_b.data, sums,
            column_range.count, /*accumulate=*/i > 0 || addend_.has_value());
    }
    if (!c_in_place_) c.Scatter(native_, row_range, column_range, sums);
  }

  // Adds A[row_range, slice] times the packed block to `sums`.
  void Sweep(const Matrix& a, Range row_range, Range slice,
             const std::byte* packed_b, const Panels& sums, int64_t width,
             bool accumulate) const {
    const Scratch scratch;
    Panels packed_a = {nullptr, type_, slice.count, slice.count};
    if (!a_in_place_) {
      packed_a.data =
          Scratch::Take(kPackedARows * slice.count * element_bytes_);
    }
    jit::GemmArguments arguments = {
        .a_stride =
            (a_in_place_ ? a.rows.stride() : slice.count) * element_bytes_,
        .c_stride = sums.row_stride * element_bytes_,
        .depth = slice.count,
        .accumulate = accumulate,
    };
    const int64_t prefetched_lines =
        a_in_place_ ? CeilDiv(CeilDiv(slice.count * element_bytes_, kCacheLine),
                              CeilDiv(width, panel_columns_))
                    : 0;
    for (int64_t row = 0; row < row_range.count; row += kGemmRows) {
      const int64_t rows_left = row_range.count - row;
      if (a_in_place_) {
        arguments.a = a.At(row_range.begin + row, slice.begin);
      } else {
        if (row % kPackedARows == 0) {
          a.Gather(native_,
                   {row_range.begin + row, std::min(kPackedARows, rows_left)},
                   slice, packed_a);
        }
        arguments.a = packed_a.data + row % kPackedARows * arguments.a_stride;
      }
      // The next rows come from memory while these are in use.
      const std::byte* next_a = arguments.a + kGemmRows * arguments.a_stride;
      for (int64_t column = 0; column < width; column += panel_columns_) {
        for (int64_t i = 0; i < prefetched_lines; ++i, next_a += kCacheLine) {
          for (int r = 0; r < kGemmRows; ++r) {
            __builtin_prefetch(next_a + r * arguments.a_stride, 0, 2);
          }
        }
        arguments.b = packed_b + column * slice.count * element_bytes_;
        arguments.c =
            sums.data + row * arguments.c_stride + column * element_bytes_;
        arguments.columns =
            static_cast<int>(std::min(panel_columns_, width - column));
        microkernels_[rows_left < kGemmRows][arguments.columns < panel_columns_]
            .function(&arguments);
      }
    }
  }

  const NativeKernels& native_;
  const Dtype type_;
  const int64_t element_bytes_;
  const int64_t panel_columns_;
  Batch a_;
  Batch b_;
  Batch c_;
  std::optional<Batch> addend_;
  bool a_in_place_;
  bool c_in_place_;
  int64_t depth_slices_;
  // By whether the tile is short of rows, and of columns.
  Microkernel microkernels_[2][2];
  bool generated_ = false;
};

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
            std::ranges::all_of(operands, IsFloat, DtypeOf);
  }
  if (valid) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "[", absl::StrJoin(a, ", "), "] and [",
      absl::StrJoin(operands[kB].sizes, ", "), "] do not contract to [",
      absl::StrJoin(c, ", "), "], or are not floats"));
}

// The depth may be walked in any order, so it follows A's memory.
void SortDepth(ContractionRanks ranks, sim::Operands& operands) {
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

}  // namespace

absl::Status PlanContraction(Compiler& compiler, ContractionRanks ranks,
                             sim::Launch& launch) {
  ABSL_RETURN_IF_ERROR(CheckShapes(ranks, launch.operands));
  if (ranks.depth > 1) SortDepth(ranks, launch.operands);
  auto kernel =
      std::make_shared<ContractionKernel>(compiler, ranks, launch.operands);
  ABSL_RETURN_IF_ERROR(kernel->Compile(compiler, launch.op));
  launch.kernel = std::move(kernel);
  return absl::OkStatus();
}

}  // namespace cardless::launch
