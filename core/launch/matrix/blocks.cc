// The general, cache-blocked GEMM. Each task computes a block of C. For each
// slice of K it packs a block of B into panels that stay in L2, and sweeps over
// them with a few rows of A at a time, which stay in L1. A is read in place if
// its layout allows, as a convolution's weights do. Packing B also gathers a
// convolution's patches. The shape of a tile comes from a GemmConfig.
//
// Only the slices and parts of K affect rounding, and they do not depend on the
// number of threads.

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "core/launch/index_space.h"
#include "core/launch/matrix/choice.h"
#include "core/launch/matrix/contraction.h"
#include "core/launch/matrix/microkernels.h"
#include "core/launch/matrix/packing.h"
#include "core/launch/matrix/tail_columns.h"
#include "core/launch/scratch.h"
#include "sim/bytes.h"
#include "sim/thread_pool.h"

namespace cardless::launch {
namespace {

using jit::Prefetch;
using sim::CeilDiv;

constexpr int64_t kMaxBlockColumns = 1024;
// These two bound the scratch memory, for a block of accumulators and for a
// whole packed matrix.
constexpr int64_t kMaxBlockTiles = 192;
constexpr int64_t kMaxPackedBytes = 16 * sim::kMiB;
constexpr int64_t kTilesPackedAtOnce = 8;
constexpr int64_t kTilesFinishedAtOnce = 8;
// The sums of tiles that have this many columns together stay in L1.
constexpr int64_t kBandColumns = 512;
// Fewer multiplications than this are not worth another thread.
constexpr double kGrain = 1 << 18;
// A task with this many multiplications is worth splitting, in case a thread
// loses its core.
constexpr double kLongTask = 1 << 23;
constexpr int64_t kTasksPerThread = 8;
// With this many rows it pays to pack all of B first, so that the threads can
// split the rows evenly.
constexpr int64_t kManyRows = 512;
// If a task had fewer panels, reading A again would cost more than the better
// balance gains.
constexpr int64_t kFewestPanels = 4;
// A block of a B whose columns are long streams has at most one panel for this
// many tiles of A.
constexpr int64_t kLongStream = 128;
constexpr int64_t kTilesPerPanel = 4;

int64_t PackedBBytes() {
  static const int64_t kBytes = std::clamp<int64_t>(
      sysconf(_SC_LEVEL2_CACHE_SIZE) / 2, 256 * sim::kKiB, 512 * sim::kKiB);
  return kBytes;
}

class BlockKernel : public ContractionKernel {
 public:
  BlockKernel(Compiler& compiler, Arrangement&& arrangement,
              const KernelChoice& choice)
      : ContractionKernel(compiler, std::move(arrangement)),
        full_tile_(choice.full_tile),
        packer_(native_, choice.config),
        tiles_(gemm_.rows(), choice.row_run, full_tile_.rows),
        tail_({gemm_.columns() - choice.tail_columns, choice.tail_columns}),
        column_panels_(tail_.columns().begin, choice.column_run,
                       packer_.panel_columns()),
        panels_(column_panels_.count()),
        a_in_place_(choice.a_in_place),
        c_in_place_(choice.c_in_place),
        k_run_(choice.k_run),
        slices_per_run_(CeilDiv(k_run_, choice.slice_length)),
        slices_(k_run_ == 0 ? 0 : gemm_.k_size() / k_run_ * slices_per_run_),
        k_parts_(CountKParts()) {}

  absl::Status Compile(std::string_view op) {
    ABSL_RETURN_IF_ERROR(tail_.Compile(compiler_, tiles_.heights(), op));
    return microkernels_.Compile(compiler_, full_tile_, tiles_.heights(),
                                 column_panels_.run_length(), op);
  }

 private:
  // Each pointer is null unless that whole matrix was packed ahead, one slice
  // of K after another.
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
    Range slices;
    // If K is cut into parts, this holds all the sums of the task's part.
    std::optional<Panels> partial;
  };

  // If C is small and K is long, threads that split C would each pack all of
  // one operand. So K is cut into parts, whose sums are added at the end.
  int64_t CountKParts() const {
    constexpr int64_t kMostParts = 16;
    constexpr int64_t kLeastDepth = 1024;
    constexpr int64_t kMostPartialSums = int64_t{1} << 18;
    constexpr double kLeastMultiplications = 1 << 20;
    if (!IsFloat(gemm_.accumulator_type) || gemm_.c.batch.size() > 1 ||
        gemm_.multiplications() < kLeastMultiplications ||
        gemm_.k_size() < 2 * std::max(gemm_.rows(), gemm_.columns()))
      return 1;
    const int64_t most =
        std::min({kMostParts, slices_, gemm_.k_size() / kLeastDepth,
                  kMostPartialSums / (gemm_.rows() * PaddedColumns())});
    return static_cast<int64_t>(
        std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(most, 1))));
  }

  // The last panel's task also takes the tail.
  Range ColumnsOf(Range panels) const {
    Range columns = column_panels_.Columns(panels);
    if (panels.end() == panels_) columns.count += tail_.columns().count;
    return columns;
  }

  int64_t PaddedColumns() const {
    return sim::RoundUp(gemm_.columns(), kCacheLine / packer_.word_bytes());
  }

  // Returns a slice of K. It starts a multiple of a cache line of A into a run.
  Range Slice(int64_t index) const {
    const Range part = Part(k_run_, kCacheLine / SizeOf(full_tile_.a),
                            slices_per_run_, index % slices_per_run_);
    return {index / slices_per_run_ * k_run_ + part.begin, part.count};
  }
  static Range Before(Range slice) { return {0, slice.begin}; }
  Range LongestSlice() const {
    return {0,
            sim::RoundUp(CeilDiv(gemm_.k_size(), std::max<int64_t>(slices_, 1)),
                         kCacheLine)};
  }

  void Compute(const Job& job) const override {
    // A GEMM with few rows is bound by memory, so it gains from threads sooner.
    const int threads =
        Threads(job, full_tile_.b_in_place ? kGrain / 8 : kGrain);
    const Range all_k = {0, gemm_.k_size()};
    const int64_t a_bytes = gemm_.rows() * packer_.RowBytes(all_k);
    const int64_t b_bytes = panels_ * packer_.PanelBytes(all_k);
    Packed packed;

    const Scratch scratch;
    if (threads > k_parts_ && gemm_.rows() >= kManyRows &&
        gemm_.b.is_one_matrix() && b_bytes <= kMaxPackedBytes &&
        gemm_.multiplications() > kTasksPerThread * kLongTask) {
      std::byte* whole = Scratch::Take(b_bytes);
      PackWholeB(job, threads, whole);
      packed.b = whole;
    }
    const bool can_pack_a =
        gemm_.a.is_one_matrix() && a_bytes <= kMaxPackedBytes;
    const auto [row_parts, column_parts] =
        Partition(threads, a_in_place_ || can_pack_a, packed.b != nullptr);
    if (!a_in_place_ && can_pack_a && gemm_.c.batch.size() * column_parts > 1) {
      std::byte* whole = Scratch::Take(a_bytes);
      PackWholeA(job, threads, whole);
      packed.a = whole;
    }

    const int64_t part_bytes =
        gemm_.rows() * PaddedColumns() * packer_.word_bytes();
    std::byte* const partials =
        k_parts_ > 1 ? Scratch::Take(k_parts_ * part_bytes) : nullptr;
    const auto partial = [&](int64_t part) {
      return Panels::Dense(partials + part * part_bytes, gemm_.accumulator_type,
                           PaddedColumns());
    };
    const int64_t blocks = row_parts * column_parts;
    job.pool.ParallelFor(
        threads, gemm_.c.batch.size() * k_parts_ * blocks,
        [&, row_parts = row_parts, column_parts = column_parts](int64_t i) {
          const int64_t block = i % blocks;
          const int64_t part = i / blocks % k_parts_;
          RunTask({job, packed, i / blocks / k_parts_,
                   Part(tiles_.count(), 1, row_parts, block % row_parts),
                   ColumnsOf(Part(panels_, 1, column_parts, block / row_parts)),
                   // If K is 0 there is no slice, but C has to be written.
                   Part(std::max<int64_t>(slices_, 1), 1, k_parts_, part),
                   k_parts_ > 1 ? std::optional(partial(part)) : std::nullopt});
        });
    if (k_parts_ > 1) FinishParts(job, threads, partial);
  }

  void FinishParts(const Job& job, int threads, auto partial) const {
    const int64_t bands = CeilDiv(tiles_.count(), kTilesFinishedAtOnce);
    job.pool.ParallelFor(threads, bands, [&](int64_t band) {
      const Range rows = Part(gemm_.rows(), kCacheLine / 4, bands, band);
      if (rows.count == 0) return;
      const Panels sums = partial(0).FromRow(rows.begin);
      for (int64_t row = 0; row < rows.count; ++row) {
        for (int64_t part = 1; part < k_parts_; ++part) {
          native_.add(sums.dtype, sums.FromRow(row).data,
                      partial(part).FromRow(rows.begin + row).data,
                      gemm_.columns());
        }
      }
      job.epilogue.Finish(0, rows, {0, gemm_.columns()}, sums);
    });
  }

  // Returns into how many parts the rows and the columns are split. They are
  // the fewest that fit in the cache and keep all threads busy to the end.
  std::pair<int64_t, int64_t> Partition(int threads, bool a_is_shared,
                                        bool b_is_shared) const {
    int64_t most_panels = std::clamp<int64_t>(
        PackedBBytes() /
            std::max<int64_t>(packer_.PanelBytes(LongestSlice()), 1),
        1, kMaxBlockColumns / packer_.panel_columns());
    // A few rows of A are cheap to read again, and a narrow block leaves the
    // cache to B. Only a B that is contiguous along K streams well that way.
    if (a_is_shared && gemm_.b.rows.is_contiguous() &&
        gemm_.k_size() >= kLongStream) {
      most_panels =
          std::min(most_panels, CeilDiv(tiles_.count(), kTilesPerPanel));
    }
    int64_t column_parts = CeilDiv(panels_, most_panels);
    int64_t row_parts = CeilDiv(tiles_.count(), kMaxBlockTiles);
    const auto tasks = [&] {
      return gemm_.c.batch.size() * k_parts_ * row_parts * column_parts;
    };
    const auto is_many = [&] {
      return threads == 1 || tasks() >= kTasksPerThread * threads;
    };

    // The splits that repeat no packing come first.
    while (!is_many() &&
           gemm_.multiplications() > kLongTask * static_cast<double>(tasks())) {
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
            gemm_.rows() / row_parts > gemm_.columns() / column_parts))) {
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
    return gemm_.rows() * packer_.RowBytes(Before(slice)) +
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
          const Range rows =
              Part(gemm_.rows(), kCacheLine / 4, parts, i % parts);
          const Range slice = Slice(i / parts);
          packer_.PackA(to + PackedAOffset(slice, rows.begin),
                        gemm_.a.Get(job.launch, 0), rows, slice);
        });
  }

  void PackWholeB(const Job& job, int threads, std::byte* to) const {
    const int64_t parts = CeilDiv(panels_, kFewestPanels);
    job.pool.ParallelFor(threads, parts * slices_, [&](int64_t i) {
      const Range columns =
          column_panels_.Columns(Part(panels_, 1, parts, i % parts));
      const Range slice = Slice(i / parts);
      packer_.PackB(to + PackedBOffset(slice, columns.begin),
                    gemm_.b.Get(job.launch, 0), slice, columns);
    });
  }

  void RunTask(const Task& task) const {
    const Scratch scratch;
    const Range rows = tiles_.Rows(task.tiles);
    const Matrix c = gemm_.c.Get(task.job.launch, task.batch);
    const bool in_place = task.partial || (c_in_place_ && task.job.writes_c);
    // A C that is transposed as it is stored needs whole squares, and a narrow
    // one is not worth a call for each tile.
    const int64_t band_tiles =
        c.rows.stride() < c.columns.stride()
            ? kTilesFinishedAtOnce
            : std::clamp<int64_t>(kBandColumns / task.columns.count, 1,
                                  kTilesFinishedAtOnce);
    // With one slice, each band of sums is finished before the next begins.
    const bool keeps_all = in_place || slices_ > 1;
    Panels sums = task.partial.value_or(
        Panels::Dense(c.data, gemm_.accumulator_type, c.rows.stride()));
    if (in_place) {
      sums.data = sums.FromRow(rows.begin).data +
                  task.columns.begin * packer_.word_bytes();
    } else {
      sums.row_stride =
          sim::RoundUp(task.columns.count, kCacheLine / packer_.word_bytes());
      sums.data = Scratch::Take(
          (keeps_all ? rows.count : band_tiles * full_tile_.rows) *
          sums.row_bytes());
    }

    for (int64_t i = task.slices.begin; i < task.slices.end(); ++i) {
      const Scratch slice_scratch;
      const bool initialises = i == 0 && (gemm_.addend || slices_ == 0);
      const bool finishes = !in_place && i + 1 == task.slices.end();
      std::optional<Sweep> sweep;
      if (slices_ > 0)
        sweep.emplace(*this, task, Slice(i),
                      /*accumulate=*/i > task.slices.begin || initialises,
                      finishes);
      for (int64_t first = task.tiles.begin; first < task.tiles.end();
           first += band_tiles) {
        const Range band = {first,
                            std::min(band_tiles, task.tiles.end() - first)};
        const Range band_rows = tiles_.Rows(band);
        const Panels band_sums =
            keeps_all ? sums.FromRow(band_rows.begin - rows.begin) : sums;
        if (initialises)
          Initialise(task.job, task.batch, band_rows, task.columns, band_sums);
        for (int64_t tile = first; sweep && tile < band.end(); ++tile)
          sweep->Add(tile,
                     band_sums.FromRow(tiles_[tile].begin - band_rows.begin));
        if (finishes)
          task.job.epilogue.Finish(task.batch, band_rows, task.columns,
                                   band_sums);
      }
    }
  }

  // Holds a task's block of B for one slice of K, and multiplies the tiles of A
  // by it in order.
  class Sweep {
   public:
    Sweep(const BlockKernel& kernel, const Task& task, Range slice,
          bool accumulate, bool finishes)
        : kernel_(kernel),
          packer_(kernel.packer_),
          task_(task),
          slice_(slice),
          a_(kernel_.gemm_.a.Get(task.job.launch, task.batch)),
          b_(kernel_.gemm_.b.Get(task.job.launch, task.batch)),
          a_in_place_(kernel.a_in_place_ && packer_.RowBytes(slice) ==
                                                slice.count * SizeOf(a_.dtype)),
          arguments_{.a_stride = a_in_place_
                                     ? a_.rows.stride() * SizeOf(a_.dtype)
                                     : packer_.RowBytes(slice),
                     .steps = packer_.Steps(slice),
                     .accumulate = accumulate} {
      PrepareB();
      if (!a_in_place_ && task.packed.a == nullptr) {
        own_a_ = Scratch::Take(kTilesPackedAtOnce * kernel_.full_tile_.rows *
                               arguments_.a_stride);
      }
      if (packer_.AddsOffsetTo(a_)) MeasureOffset();
      if (finishes)
        streams_ =
            task.job.epilogue.StreamsAt(task.batch, 0, task.columns.begin);
    }

    // Adds the tile of A times the block to `sums`.
    void Add(int64_t tile, const Panels& sums) {
      const Range rows = kernel_.tiles_[tile];
      Multiply(TileOfA(tile), rows, sums, arguments_);
      for (int64_t row = 0; row < rows.count && correction_ != nullptr; ++row) {
        kernel_.native_.add(kCardlessI32, sums.FromRow(row).data, correction_,
                            task_.columns.count);
      }
    }

   private:
    void PrepareB() {
      const Range columns = {task_.columns.begin, tiled_columns_};
      if (columns.count < task_.columns.count)
        packed_tail_ = kernel_.tail_.Pack(kernel_.native_, b_, slice_);
      if (kernel_.full_tile_.b_in_place) {
        auto* offsets = reinterpret_cast<int64_t*>(
            Scratch::Take(slice_.count * int64_t{sizeof(int64_t)}));
        b_.rows.Offsets(slice_.begin, slice_.count, offsets);
        arguments_.b_offsets = offsets;
      } else if (task_.packed.b != nullptr) {
        packed_b_ =
            task_.packed.b + kernel_.PackedBOffset(slice_, columns.begin);
      } else {
        std::byte* own =
            Scratch::Take(CeilDiv(columns.count, packer_.panel_columns()) *
                          packer_.PanelBytes(slice_));
        packer_.PackB(own, b_, slice_, columns);
        packed_b_ = own;
      }
    }

    // Finds what the offset of 128 in a packed A adds to each column of C, by
    // multiplying a packed row of zeros. The correction is its negative.
    void MeasureOffset() {
      const Range rows = {0, kernel_.tiles_.heights().begin};
      const int64_t row_bytes = packer_.RowBytes(slice_);
      std::byte* zeros = Scratch::Take(row_bytes);
      std::memset(zeros, 0x80, row_bytes);
      std::byte* excess =
          Scratch::Take(task_.columns.count * packer_.word_bytes());
      Multiply(zeros, rows, Panels::Dense(excess, kCardlessI32, 0),
               {.steps = arguments_.steps});
      for (uint32_t& sum :
           std::span(reinterpret_cast<uint32_t*>(excess), task_.columns.count))
        sum = -sum;
      correction_ = excess;
    }

    const std::byte* TileOfA(int64_t tile) {
      const int64_t row = kernel_.tiles_[tile].begin;
      if (a_in_place_) return a_.At(row, slice_.begin);
      if (own_a_ == nullptr)
        return task_.packed.a + kernel_.PackedAOffset(slice_, row);
      if (row >= own_rows_.end()) {
        own_rows_ = kernel_.tiles_.Rows(
            {tile, std::min(kTilesPackedAtOnce, task_.tiles.end() - tile)});
        packer_.PackA(own_a_, a_, own_rows_, slice_);
      }
      return own_a_ + (row - own_rows_.begin) * arguments_.a_stride;
    }

    // Prefetches what the epilogue will touch. A few lines go with each call of
    // the microkernel, which hides their latency.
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
      const int64_t run_length = kernel_.column_panels_.run_length();
      int64_t left_in_run = run_length - column_in_run_;
      // The next tile of A is prefetched during the first call.
      arguments.prefetch = {a + rows.count * arguments.a_stride,
                            arguments.a_stride,
                            Prefetch::kSteps * packer_.word_bytes()};
      for (int64_t column = 0; column < tiled_columns_;
           column += arguments.columns, arguments.prefetch = {a}) {
        arguments.b = panel == nullptr
                          ? b_.At(0, task_.columns.begin + column)
                          : std::exchange(panel, panel + panel_bytes);
        arguments.c = sums.data + column * packer_.word_bytes();
        arguments.columns =
            static_cast<int>(std::min(panel_columns, left_in_run));
        left_in_run -= arguments.columns;
        if (left_in_run == 0) left_in_run = run_length;
        FetchForEpilogue(rows, column);
        kernel_.microkernels_.Run(rows.count, arguments);
      }
      if (packed_tail_ == nullptr) return;
      arguments.b = packed_tail_;
      arguments.c = sums.data + tiled_columns_ * packer_.word_bytes();
      kernel_.tail_.Run(rows.count, arguments);
    }

    const BlockKernel& kernel_;
    const Packer& packer_;
    const Task& task_;
    const Range slice_;
    const int64_t column_in_run_ =
        task_.columns.begin % kernel_.column_panels_.run_length();
    const int64_t tiled_columns_ =
        std::min(task_.columns.end(), kernel_.tail_.columns().begin) -
        task_.columns.begin;
    const Matrix a_;
    const Matrix b_;
    const bool a_in_place_;
    jit::GemmArguments arguments_;
    // It is null if B is read in place.
    const std::byte* packed_b_ = nullptr;
    const std::byte* packed_tail_ = nullptr;
    // These are used if the task packs A itself, a few tiles at a time.
    std::byte* own_a_ = nullptr;
    Range own_rows_ = {0, 0};
    const std::byte* correction_ = nullptr;
    Epilogue::Streams streams_;
  };

  const jit::GemmTile full_tile_;
  const Packer packer_;
  const RowTiles tiles_;
  TailColumns tail_;
  const ColumnPanels column_panels_;
  const int64_t panels_;
  const bool a_in_place_;
  const bool c_in_place_;
  const int64_t k_run_;
  const int64_t slices_per_run_;
  const int64_t slices_;
  const int64_t k_parts_;
  Microkernels microkernels_;
};

}  // namespace

KernelOrError PlanBlocks(Compiler& compiler, Contraction&& contraction,
                         const sim::Launch& launch) {
  Arrangement arrangement =
      ChooseArrangement(compiler, std::move(contraction), launch);
  const Contraction& gemm = arrangement.gemm;
  const KernelChoice choice =
      ChooseMicrokernels(compiler, gemm.a.Get(launch, 0), gemm.b.Get(launch, 0),
                         gemm.c.Get(launch, 0));
  auto kernel =
      std::make_shared<BlockKernel>(compiler, std::move(arrangement), choice);
  ABSL_RETURN_IF_ERROR(kernel->Compile(launch.op));
  return kernel;
}

}  // namespace cardless::launch
