// The general product. A task owns a block of C. For each slice of the depth it
// packs a block of B into panels that stay in L2, and sweeps it with a few rows
// of A at a time, which stay in L1. A is read in place where it can be: for a
// convolution it is the weights. Packing B is also what gathers its patches.
//
// Only the slices of the depth affect rounding, and they depend on the shapes.

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "core/launch/index_space.h"
#include "core/launch/matrix/contraction.h"
#include "core/launch/matrix/microkernels.h"
#include "core/launch/matrix/packing.h"
#include "core/launch/scratch.h"
#include "sim/bytes.h"
#include "sim/thread_pool.h"

namespace cardless::launch {
namespace {

using jit::kGemmRows;
using jit::Prefetch;
using sim::CeilDiv;

constexpr int64_t kSliceBytes = 1536;
// Of a wide B that is read in place: as many rows as the prefetcher follows.
constexpr int64_t kStreamedRows = 16;
constexpr int64_t kMaxBlockColumns = 1024;
// These bound the scratch: for a block of sums, and for a whole packed factor.
constexpr int64_t kMaxBlockTiles = 192;
constexpr int64_t kMaxPackedBytes = 16 * sim::kMiB;
constexpr int64_t kTilesPackedAtOnce = 8;
// Fewer multiplications than this do not repay another thread.
constexpr double kGrain = 1 << 18;
// Tasks of this many are worth cutting, in case a thread loses its core.
constexpr double kLongTask = 1 << 23;
constexpr int64_t kTasksPerThread = 8;
// These repay packing all of B first, which lets the threads share them evenly.
constexpr int64_t kManyRows = 512;
// With fewer, reading A again costs more than the balance gains.
constexpr int64_t kFewestPanels = 4;

int64_t PackedBBytes() {
  static const int64_t kBytes = std::clamp<int64_t>(
      sysconf(_SC_LEVEL2_CACHE_SIZE) / 2, 256 * sim::kKiB, 512 * sim::kKiB);
  return kBytes;
}

jit::GemmTile ChooseKind(CardlessIsa isa, const Contraction& of,
                         const sim::Operands& operands) {
  const Dtype a = DtypeOf(operands[of.a.operand]);
  const Dtype b = DtypeOf(operands[of.b.operand]);
  if (!IsFloat(a)) {
    if (isa >= kCardlessAvx512 && jit::HostHasVnni())
      return {kCardlessU8, kCardlessI8};
    return {kCardlessI16, kCardlessI16};
  }
  if (of.sum_type == kCardlessF64) return {kCardlessF64, kCardlessF64};
  // What is read once is not worth packing.
  if (of.rows() <= kGemmRows && b != kCardlessF64 && of.b.rows.is_one_run() &&
      of.b.columns.is_contiguous()) {
    return {.a = kCardlessF32, .b = b, .b_in_place = true};
  }
  if (isa >= kCardlessAvx512Bf16 && a == kCardlessBF16 && b == kCardlessBF16)
    return {a, b};
  return {kCardlessF32, kCardlessF32};
}

class BlockKernel : public ContractionKernel {
 public:
  BlockKernel(Compiler& compiler, Contraction contraction,
              const sim::Operands& operands)
      : ContractionKernel(compiler, std::move(contraction)),
        kind_(ChooseKind(compiler.isa(), of_, operands)),
        packer_(native_, compiler.isa(), kind_),
        tiles_(of_.rows()),
        panels_(CeilDiv(of_.columns(), packer_.panel_columns())) {
    const auto is_dense = [&](const Batch& batch, Dtype dtype) {
      return DtypeOf(operands[batch.operand]) == dtype &&
             batch.rows.is_one_run() && batch.columns.is_contiguous();
    };
    a_in_place_ =
        is_dense(of_.a, kind_.a) && of_.depth() % kind_.values_per_step() == 0;
    c_in_place_ = is_dense(of_.c, of_.sum_type);
    const bool streams = kind_.b_in_place &&
                         of_.b.rows.stride() * SizeOf(kind_.b) > 8 * kCacheLine;
    slices_ = CeilDiv(of_.depth(),
                      streams ? kStreamedRows : kSliceBytes / SizeOf(kind_.a));
  }

  absl::Status Compile(std::string_view op) {
    return microkernels_.Compile(compiler_, kind_, tiles_.heights(),
                                 of_.columns(), op);
  }

 private:
  // The factors that were packed as a whole, slice after slice; else null.
  struct Packed {
    const std::byte* a = nullptr;
    const std::byte* b = nullptr;
  };

  struct Task {
    const Job& job;
    Packed packed;
    int64_t batch;
    Range tiles;
    Range columns;
  };

  // Slices end at cache lines of A.
  Range Slice(int64_t index) const {
    return Part(of_.depth(), kCacheLine / SizeOf(kind_.a), slices_, index);
  }
  static Range Before(Range slice) { return {0, slice.begin}; }
  Range LongestSlice() const {
    return {0, sim::RoundUp(CeilDiv(of_.depth(), std::max<int64_t>(slices_, 1)),
                            kCacheLine)};
  }

  void Compute(const Job& job) const override {
    // Memory bounds a product of a few rows, and then even one row repays.
    const int threads = Threads(job, kind_.b_in_place ? kGrain / 8 : kGrain);
    const Range depth = {0, of_.depth()};
    const int64_t a_bytes = of_.rows() * packer_.RowBytes(depth);
    const int64_t b_bytes = panels_ * packer_.PanelBytes(depth);
    Packed packed;

    const Scratch scratch;
    if (threads > 1 && of_.rows() >= kManyRows && of_.b.is_one_matrix() &&
        b_bytes <= kMaxPackedBytes &&
        of_.multiplications() > kTasksPerThread * kLongTask) {
      std::byte* whole = Scratch::Take(b_bytes);
      PackWholeB(job, threads, whole);
      packed.b = whole;
    }
    const bool can_pack_a = of_.a.is_one_matrix() && a_bytes <= kMaxPackedBytes;
    const auto [row_parts, column_parts] =
        Partition(threads, a_in_place_ || can_pack_a, packed.b != nullptr);
    if (!a_in_place_ && can_pack_a && of_.c.batch.size() * column_parts > 1) {
      std::byte* whole = Scratch::Take(a_bytes);
      PackWholeA(job, threads, whole);
      packed.a = whole;
    }

    const int64_t blocks = row_parts * column_parts;
    job.pool.ParallelFor(
        threads, of_.c.batch.size() * blocks,
        [&, row_parts = row_parts, column_parts = column_parts](int64_t i) {
          const int64_t block = i % blocks;
          RunTask({job, packed, i / blocks,
                   Part(tiles_.count(), 1, row_parts, block % row_parts),
                   Part(of_.columns(), packer_.panel_columns(), column_parts,
                        block / row_parts)});
        });
  }

  // Into how many parts the rows and the columns are cut: the fewest that fit
  // the cache and keep all threads busy to the end.
  std::pair<int64_t, int64_t> Partition(int threads, bool a_is_shared,
                                        bool b_is_shared) const {
    const int64_t most_panels = std::clamp<int64_t>(
        PackedBBytes() /
            std::max<int64_t>(packer_.PanelBytes(LongestSlice()), 1),
        1, kMaxBlockColumns / packer_.panel_columns());
    int64_t column_parts = CeilDiv(panels_, most_panels);
    int64_t row_parts = CeilDiv(tiles_.count(), kMaxBlockTiles);
    const auto tasks = [&] {
      return of_.c.batch.size() * row_parts * column_parts;
    };
    const auto is_many = [&] {
      return threads == 1 || tasks() >= kTasksPerThread * threads;
    };

    // First the cuts that repeat no packing.
    while (!is_many() &&
           of_.multiplications() > kLongTask * static_cast<double>(tasks())) {
      if (b_is_shared &&
          tiles_.count() >= 2 * kTilesPackedAtOnce * (row_parts + 1)) {
        ++row_parts;
      } else if (a_is_shared && panels_ >= kFewestPanels * (column_parts + 1)) {
        ++column_parts;
      } else {
        break;
      }
    }
    while (!is_many() && tasks() % threads != 0) {
      // Cutting rows packs B again, and cutting columns reads A again.
      if (row_parts < tiles_.count() &&
          (panels_ < kFewestPanels * (column_parts + 1) &&
           (column_parts == panels_ ||
            of_.rows() / row_parts > of_.columns() / column_parts))) {
        ++row_parts;
      } else if (column_parts < panels_) {
        ++column_parts;
      } else {
        break;
      }
    }
    return {row_parts, column_parts};
  }

  int64_t PackedAOffset(Range slice, int64_t row) const {
    return of_.rows() * packer_.RowBytes(Before(slice)) +
           row * packer_.RowBytes(slice);
  }

  int64_t PackedBOffset(Range slice, int64_t column) const {
    return panels_ * packer_.PanelBytes(Before(slice)) +
           column / packer_.panel_columns() * packer_.PanelBytes(slice);
  }

  void PackWholeA(const Job& job, int threads, std::byte* to) const {
    const int64_t parts = CeilDiv(tiles_.count(), kTilesPackedAtOnce);
    job.pool.ParallelFor(
        parts == 1 ? 1 : threads, parts * slices_, [&](int64_t i) {
          const Range rows = Part(of_.rows(), kCacheLine / 4, parts, i % parts);
          const Range slice = Slice(i / parts);
          packer_.PackA(to + PackedAOffset(slice, rows.begin),
                        of_.a.Get(job.launch, 0), rows, slice);
        });
  }

  void PackWholeB(const Job& job, int threads, std::byte* to) const {
    const int64_t parts = CeilDiv(panels_, kFewestPanels);
    job.pool.ParallelFor(threads, parts * slices_, [&](int64_t i) {
      const Range columns =
          Part(of_.columns(), packer_.panel_columns(), parts, i % parts);
      const Range slice = Slice(i / parts);
      packer_.PackB(to + PackedBOffset(slice, columns.begin),
                    of_.b.Get(job.launch, 0), slice, columns);
    });
  }

  void RunTask(const Task& task) const {
    const Scratch scratch;
    const Range rows = tiles_.Rows(task.tiles);
    const int64_t width =
        sim::RoundUp(task.columns.count, packer_.panel_columns());
    const bool in_place = c_in_place_ && task.job.writes_c;
    // With one slice, each tile of sums is finished before the next begins.
    const bool keeps_all = in_place || slices_ > 1;
    const Matrix c = of_.c.Get(task.job.launch, task.batch);
    const Panels sums =
        in_place
            ? Panels::Dense(c.At(rows.begin, task.columns.begin), of_.sum_type,
                            c.rows.stride())
            : Panels::Dense(Scratch::Take((keeps_all ? rows.count : kGemmRows) *
                                          width * packer_.word_bytes()),
                            of_.sum_type, width);

    // A depth of 0 has no slice, but still has sums.
    for (int64_t i = 0; i < std::max<int64_t>(slices_, 1); ++i) {
      const Scratch slice_scratch;
      const bool initialises = i == 0 && (of_.addend || slices_ == 0);
      std::optional<Sweep> sweep;
      if (slices_ > 0)
        sweep.emplace(*this, task, Slice(i),
                      /*accumulate=*/i > 0 || initialises,
                      /*finishes=*/!in_place && i + 1 == slices_);
      for (int64_t tile = task.tiles.begin; tile < task.tiles.end(); ++tile) {
        const Range tile_rows = tiles_[tile];
        const Panels tile_sums =
            keeps_all ? sums.FromRow(tile_rows.begin - rows.begin) : sums;
        if (initialises)
          Initialise(task.job, task.batch, tile_rows, task.columns, tile_sums);
        if (sweep) sweep->Add(tile, tile_sums);
        if (!in_place && i + 1 >= slices_)
          task.job.epilogue.Finish(task.batch, tile_rows, task.columns,
                                   tile_sums);
      }
    }
  }

  // A task's block of B for one slice, which tiles of A pass over in order.
  class Sweep {
   public:
    Sweep(const BlockKernel& kernel, const Task& task, Range slice,
          bool accumulate, bool finishes)
        : k_(kernel),
          packer_(kernel.packer_),
          task_(task),
          slice_(slice),
          a_(k_.of_.a.Get(task.job.launch, task.batch)),
          arguments_{.a_stride = k_.a_in_place_
                                     ? a_.rows.stride() * SizeOf(a_.dtype)
                                     : packer_.RowBytes(slice),
                     .steps = packer_.Steps(slice),
                     .accumulate = accumulate} {
      PrepareB();
      if (!k_.a_in_place_ && task.packed.a == nullptr) {
        own_a_ =
            Scratch::Take(kTilesPackedAtOnce * kGemmRows * arguments_.a_stride);
      }
      if (packer_.AddsOffsetTo(a_)) MeasureOffset();
      if (finishes)
        streams_ =
            task.job.epilogue.StreamsAt(task.batch, 0, task.columns.begin);
    }

    // Adds the tile of A times the block to `sums`.
    void Add(int64_t tile, const Panels& sums) {
      const Range rows = k_.tiles_[tile];
      Multiply(TileOfA(tile), rows, sums, arguments_);
      for (int64_t row = 0; row < rows.count && excess_ != nullptr; ++row) {
        auto* row_sums = reinterpret_cast<uint32_t*>(sums.FromRow(row).data);
        for (int64_t i = 0; i < task_.columns.count; ++i)
          row_sums[i] -= excess_[i];
      }
    }

   private:
    void PrepareB() {
      Range columns = task_.columns;
      const Matrix b = k_.of_.b.Get(task_.job.launch, task_.batch);
      if (k_.kind_.b_in_place) {
        unpacked_b_ = b.At(slice_.begin, columns.begin);
        arguments_.b_stride = b.rows.stride() * SizeOf(b.dtype);
        unpacked_columns_ =
            columns.count - columns.count % packer_.panel_columns();
        columns = {columns.begin + unpacked_columns_,
                   columns.count - unpacked_columns_};
      }
      if (task_.packed.b != nullptr) {
        packed_b_ = task_.packed.b + k_.PackedBOffset(slice_, columns.begin);
      } else if (columns.count > 0) {
        std::byte* own =
            Scratch::Take(CeilDiv(columns.count, packer_.panel_columns()) *
                          packer_.PanelBytes(slice_));
        packer_.PackB(own, b, slice_, columns);
        packed_b_ = own;
      }
    }

    // What the offset of A adds to each column: the product of a row of zeros.
    void MeasureOffset() {
      const Range rows = {0, k_.tiles_.heights().begin};
      const int64_t row_bytes = packer_.RowBytes(slice_);
      std::byte* zeros = Scratch::Take(row_bytes);
      std::memset(zeros, 0x80, row_bytes);
      std::byte* excess =
          Scratch::Take(task_.columns.count * packer_.word_bytes());
      Multiply(zeros, rows, Panels::Dense(excess, kCardlessI32, 0),
               {.steps = arguments_.steps});
      excess_ = reinterpret_cast<const uint32_t*>(excess);
    }

    const std::byte* TileOfA(int64_t tile) {
      const int64_t row = k_.tiles_[tile].begin;
      if (k_.a_in_place_) return a_.At(row, slice_.begin);
      if (own_a_ == nullptr)
        return task_.packed.a + k_.PackedAOffset(slice_, row);
      if (row >= own_rows_.end()) {
        own_rows_ = k_.tiles_.Rows(
            {tile, std::min(kTilesPackedAtOnce, task_.tiles.end() - tile)});
        packer_.PackA(own_a_, a_, own_rows_, slice_);
      }
      return own_a_ + (row - own_rows_.begin) * arguments_.a_stride;
    }

    // A few lines with each call of the microkernel, which hides their latency.
    void FetchForEpilogue(Range rows, int64_t column) const {
      for (const jit::Cursor& stream : streams_) {
        const std::byte* first = stream.data + rows.begin * stream.row_stride +
                                 column * stream.stride;
        for (int64_t row = 0; row < rows.count;
             ++row, first += stream.row_stride) {
          for (int64_t at = 0; at < packer_.panel_columns() * stream.stride;
               at += kCacheLine)
            __builtin_prefetch(first + at, 0, 2);
        }
      }
    }

    void Multiply(const std::byte* a, Range rows, const Panels& sums,
                  jit::GemmArguments arguments) const {
      const int64_t panel_columns = packer_.panel_columns();
      const int64_t panel_bytes =
          arguments.steps * packer_.word_bytes() * panel_columns;
      const std::byte* panel = packed_b_;
      arguments.a = a;
      arguments.c_stride = sums.row_bytes();
      for (int64_t column = 0, next_row = rows.count;
           column < task_.columns.count;
           column += panel_columns, next_row += Prefetch::kLines) {
        // The next tile of A comes from memory while this one is in use.
        arguments.prefetch =
            next_row < rows.count + kGemmRows
                ? Prefetch{a + next_row * arguments.a_stride,
                           arguments.a_stride,
                           Prefetch::kSteps * packer_.word_bytes()}
                : Prefetch{a};
        arguments.b = column < unpacked_columns_
                          ? unpacked_b_ + column * SizeOf(k_.kind_.b)
                          : std::exchange(panel, panel + panel_bytes);
        arguments.c = sums.data + column * packer_.word_bytes();
        arguments.columns = static_cast<int>(
            std::min(panel_columns, task_.columns.count - column));
        FetchForEpilogue(rows, column);
        k_.microkernels_.Run(rows.count, arguments);
      }
    }

    const BlockKernel& k_;
    const Packer& packer_;
    const Task& task_;
    const Range slice_;
    const Matrix a_;
    jit::GemmArguments arguments_;
    // The first columns of B may be read in place; the others are packed.
    const std::byte* unpacked_b_ = nullptr;
    int64_t unpacked_columns_ = 0;
    const std::byte* packed_b_ = nullptr;
    // If A is packed a few tiles at a time.
    std::byte* own_a_ = nullptr;
    Range own_rows_ = {0, 0};
    const uint32_t* excess_ = nullptr;
    Epilogue::Streams streams_;
  };

  const jit::GemmTile kind_;
  const Packer packer_;
  const RowTiles tiles_;
  const int64_t panels_;
  bool a_in_place_;
  bool c_in_place_;
  int64_t slices_;
  Microkernels microkernels_;
};

}  // namespace

KernelOrError PlanBlocks(Compiler& compiler, Contraction contraction,
                         const sim::Launch& launch) {
  auto kernel = std::make_shared<BlockKernel>(compiler, std::move(contraction),
                                              launch.operands);
  ABSL_RETURN_IF_ERROR(kernel->Compile(launch.op));
  return kernel;
}

}  // namespace cardless::launch
