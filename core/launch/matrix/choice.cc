#include "core/launch/matrix/choice.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/launch/index_space.h"
#include "sim/bytes.h"

namespace cardless::launch {
namespace {

using sim::CeilDiv;

constexpr int64_t kSliceBytes = 1536;
// A wide B that is read in place is cut into slices of this many rows, which is
// as many streams as the hardware prefetcher follows.
constexpr int64_t kStreamedRows = 16;
// With more tiles of rows than this, it always pays to pack B.
constexpr int64_t kMostTilesOverUnpackedB = 4;
// With fewer multiplications, the estimates would take longer than they save. A
// plugin's kernel plans each of its GEMMs as it runs.
constexpr double kLeastEstimated = 1 << 16;

// Returns the fastest config for these dtypes that the CPU can run.
const GemmConfig& FindConfig(const Compiler& compiler, Dtype a, Dtype b,
                             Dtype accumulator_type) {
  return *std::ranges::find_if(
      compiler.native().gemm_configs, [&](const GemmConfig& config) {
        return (compiler.features() & config.required) == config.required &&
               LaneType(config.a) == accumulator_type &&
               Contains(config.inputs, a) && Contains(config.inputs, b);
      });
}

bool HasDenseRows(const Matrix& matrix) {
  return matrix.rows.is_one_run() && matrix.columns.is_contiguous();
}

double ElementsOf(const Matrix& matrix) {
  return static_cast<double>(matrix.rows.size() * matrix.columns.size());
}

KernelChoice MakeChoice(const GemmConfig& config, bool b_in_place,
                        const Matrix& a, const Matrix& b, const Matrix& c) {
  const bool streams = b_in_place && b.rows.is_one_run() &&
                       b.rows.stride() * SizeOf(b.dtype) > 8 * kCacheLine;
  const int64_t slice_length =
      streams ? kStreamedRows : kSliceBytes / SizeOf(config.a);
  return {.config = config,
          .full_tile = {config.a, b_in_place ? b.dtype : config.b, config.rows,
                        config.columns, config.columns, b_in_place},
          .a_in_place = a.dtype == config.a && HasDenseRows(a) &&
                        (a.columns.size() % config.k_group == 0 ||
                         a.columns.size() > slice_length),
          .c_in_place = c.dtype == LaneType(c.dtype) && HasDenseRows(c),
          .row_run = a.rows.size(),
          .column_run = b_in_place ? b.columns.run_length() : b.columns.size(),
          .k_run = a.columns.size(),
          .slice_length = slice_length};
}

// Estimates the cycles that the microkernels take for one GEMM, on a core that
// does two multiply-adds and two loads in each.
double MultiplicationCost(const NativeKernels& native,
                          const KernelChoice& choice, const Matrix& c,
                          int64_t k_size) {
  // Fewer accumulators than this wait for each other's latency.
  constexpr double kLeastSums = 8;
  constexpr double kPerCall = 40;
  constexpr double kPerUnmaskedTail = 30;
  const GemmConfig& config = choice.config;
  const jit::GemmTile& tile = choice.full_tile;
  const int64_t lanes = native.register_bytes / SizeOf(LaneType(config.a));
  const auto pieces = [](int64_t size, int64_t run, int64_t piece) {
    return static_cast<double>(size == 0 ? 0
                                         : size / run * CeilDiv(run, piece));
  };
  const double tiles = pieces(c.rows.size(), choice.row_run, config.rows);
  const double height = static_cast<double>(c.rows.size()) / tiles;
  const auto steps = static_cast<double>(CeilDiv(k_size, config.k_group));
  const double calls = pieces(k_size, choice.k_run, choice.slice_length);
  const auto tile_cost = [&](int64_t columns) {
    const auto vectors = static_cast<double>(CeilDiv(columns, lanes));
    // A vector that is read in place usually straddles two cache lines.
    const double loads = height + (tile.b_in_place ? 2 * vectors + 1 : vectors);
    double step = std::max({height * vectors, loads, kLeastSums}) / 2;
    if (tile.b_in_place && columns % lanes != 0 && !native.masks_are_free &&
        tile.b != tile.a)
      step += kPerUnmaskedTail;
    return columns == 0 ? 0 : calls * kPerCall + steps * step;
  };
  const int64_t runs = c.columns.size() / choice.column_run;
  const int64_t whole_panels = choice.column_run / config.columns;
  const double tail_cost =
      choice.tail_columns == 0
          ? 0
          : 3 * calls * kPerCall + steps * height * jit::kDotColumns /
                                       static_cast<double>(2 * lanes);
  return tiles *
         (tail_cost +
          static_cast<double>(runs) *
              (static_cast<double>(whole_panels) * tile_cost(config.columns) +
               tile_cost(choice.column_run % config.columns)));
}

// Estimates the cycles of one GEMM, if `sharing` of them use one packed A.
double Cost(const NativeKernels& native, const KernelChoice& choice,
            int64_t sharing, const Matrix& a, const Matrix& b,
            const Matrix& c) {
  const GemmConfig& config = choice.config;
  double cost = MultiplicationCost(native, choice, c, b.rows.size());
  if (!choice.a_in_place) {
    cost += ElementsOf(a) * a.MoveCost(native, config.a) /
            static_cast<double>(config.k_group * sharing);
  }
  if (!choice.full_tile.b_in_place)
    cost += ElementsOf(b) * b.MoveCost(native, config.b) / config.k_group;
  if (!choice.c_in_place)
    cost += ElementsOf(c) * c.MoveCost(native, LaneType(c.dtype));
  return cost;
}

// Returns `packed`, perhaps with its last columns as dot products.
KernelChoice WithTail(const NativeKernels& native, const KernelChoice& packed,
                      const Matrix& c, int64_t k_size) {
  const int64_t lanes = native.register_bytes / SizeOf(kCardlessF32);
  const int64_t tail = c.columns.size() % lanes;
  if (packed.config.a != kCardlessF32 || tail == 0 || tail > jit::kDotColumns ||
      c.columns.size() < lanes || packed.k_run % lanes != 0)
    return packed;
  KernelChoice split = packed;
  split.column_run -= tail;
  split.tail_columns = tail;
  return MultiplicationCost(native, split, c, k_size) <
                 MultiplicationCost(native, packed, c, k_size)
             ? split
             : packed;
}

// Returns `packed`, perhaps with an A that is read in place although it has
// several runs, as the patches of a channels-last image do.
KernelChoice WithRunsOfA(const NativeKernels& native,
                         const KernelChoice& packed, const Matrix& a,
                         const Matrix& b, const Matrix& c) {
  if (packed.a_in_place || a.dtype != packed.config.a ||
      a.columns.stride() != 1 || a.columns.size() == 0 ||
      a.columns.run_length() % packed.config.k_group != 0)
    return packed;
  KernelChoice by_runs = packed;
  by_runs.a_in_place = true;
  by_runs.row_run = a.rows.run_length();
  by_runs.k_run = a.columns.run_length();
  return Cost(native, by_runs, 1, a, b, c) < Cost(native, packed, 1, a, b, c)
             ? by_runs
             : packed;
}

struct Orientation {
  double cost;
  bool is_transposed;
};

Orientation BestOrientation(const Compiler& compiler, const Contraction& gemm,
                            const sim::Launch& launch) {
  // A transposed C also makes a fused epilogue slower, so it has to gain more.
  constexpr double kHandicap = 1.03;
  const Matrix a = gemm.a.Get(launch, 0);
  const Matrix b = gemm.b.Get(launch, 0);
  const Matrix c = gemm.c.Get(launch, 0);
  const int64_t batch = gemm.c.batch.size();
  const auto cost = [&](const Batch& left, const Matrix& a, const Matrix& b,
                        const Matrix& c) {
    return static_cast<double>(batch) *
           Cost(compiler.native(), ChooseMicrokernels(compiler, a, b, c),
                left.is_one_matrix() ? batch : 1, a, b, c);
  };
  const double direct = cost(gemm.a, a, b, c);
  if (!IsFloat(gemm.accumulator_type)) return {direct, false};
  const double transposed =
      kHandicap * cost(gemm.b, b.Transposed(), a.Transposed(), c.Transposed());
  return {std::min(direct, transposed), transposed < direct};
}

}  // namespace

KernelChoice ChooseMicrokernels(const Compiler& compiler, const Matrix& a,
                                const Matrix& b, const Matrix& c) {
  const Dtype accumulator_type = LaneType(c.dtype);
  const NativeKernels& native = compiler.native();
  const KernelChoice plain =
      MakeChoice(FindConfig(compiler, a.dtype, b.dtype, accumulator_type),
                 /*b_in_place=*/false, a, b, c);
  const KernelChoice packed =
      WithTail(native, WithRunsOfA(native, plain, a, b, c), c, b.rows.size());
  if (accumulator_type != kCardlessF32 || b.dtype == kCardlessF64 ||
      b.columns.stride() != 1 ||
      a.rows.size() > kMostTilesOverUnpackedB * packed.config.rows)
    return packed;
  const KernelChoice unpacked =
      MakeChoice(FindConfig(compiler, kCardlessF32, kCardlessF32, kCardlessF32),
                 /*b_in_place=*/true, a, b, c);
  const auto cost = [&](const KernelChoice& choice) {
    return Cost(native, choice, 1, a, b, c);
  };
  // With one tile of rows a wide B is read only once, and memory sets the pace.
  constexpr int64_t kLeastPanels = 4;
  const bool is_read_once =
      a.rows.size() <= unpacked.config.rows && HasDenseRows(b) &&
      b.columns.size() >= kLeastPanels * unpacked.config.columns;
  return is_read_once || cost(unpacked) < cost(packed) ? unpacked : packed;
}

Arrangement ChooseArrangement(const Compiler& compiler,
                              Contraction&& contraction,
                              const sim::Launch& launch) {
  // A batch gains from folding even if each of its GEMMs is small.
  constexpr double kBatchWeight = 16;
  if (contraction.multiplications() *
          (contraction.c.batch.size() > 1 ? kBatchWeight : 1) <
      kLeastEstimated)
    return {std::move(contraction), /*folds=*/false, /*transposes=*/false};
  Orientation best = BestOrientation(compiler, contraction, launch);
  bool folds = false;
  if (contraction.c.batch.size() > 1 &&
      (contraction.a.is_one_matrix() || contraction.b.is_one_matrix())) {
    const Arrangement folded(Contraction{contraction}, /*folds=*/true,
                             /*transposes=*/false);
    const Orientation other = BestOrientation(compiler, folded.gemm, launch);
    folds = other.cost < best.cost;
    if (folds) best = other;
  }
  return {std::move(contraction), folds, best.is_transposed};
}

}  // namespace cardless::launch
