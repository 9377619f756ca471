#include "core/launch/matrix/choice.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "sim/bytes.h"

namespace cardless::launch {
namespace {

using sim::CeilDiv;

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

// Estimates the cycles that the microkernels take for one GEMM, on a core that
// does two multiply-adds and two loads in each.
double MultiplicationCost(const NativeKernels& native, const GemmConfig& config,
                          const Matrix& c, int64_t k_size) {
  // Fewer accumulators than this wait for each other's latency.
  constexpr double kLeastSums = 8;
  constexpr double kPerCall = 40;
  const int64_t lanes = native.register_bytes / SizeOf(LaneType(config.a));
  const auto tiles = static_cast<double>(CeilDiv(c.rows.size(), config.rows));
  const double height = static_cast<double>(c.rows.size()) / tiles;
  const auto steps = static_cast<double>(CeilDiv(k_size, config.k_group));
  const auto tile_cost = [&](int64_t columns) {
    const auto vectors = static_cast<double>(CeilDiv(columns, lanes));
    const double step =
        std::max({height * vectors, height + vectors, kLeastSums}) / 2;
    return columns == 0 ? 0 : kPerCall + steps * step;
  };
  const int64_t whole_panels = c.columns.size() / config.columns;
  return tiles *
         (static_cast<double>(whole_panels) * tile_cost(config.columns) +
          tile_cost(c.columns.size() % config.columns));
}

// Estimates the cycles of a batch of GEMMs. An A that all of them share is
// packed only once.
double Cost(const Compiler& compiler, int64_t batch, bool a_is_shared,
            const Matrix& a, const Matrix& b, const Matrix& c) {
  const NativeKernels& native = compiler.native();
  const KernelChoice choice = ChooseMicrokernels(compiler, a, b, c);
  const GemmConfig& config = choice.config;
  double once = 0;
  double each = MultiplicationCost(native, config, c, b.rows.size());
  if (!choice.a_in_place) {
    (a_is_shared ? once : each) +=
        ElementsOf(a) * a.MoveCost(native, config.a) / config.k_group;
  }
  if (!choice.full_tile.b_in_place)
    each += ElementsOf(b) * b.MoveCost(native, config.b) / config.k_group;
  if (!choice.c_in_place)
    each += ElementsOf(c) * c.MoveCost(native, LaneType(c.dtype));
  return once + static_cast<double>(batch) * each;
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
  const double direct = Cost(compiler, batch, gemm.a.is_one_matrix(), a, b, c);
  if (!IsFloat(gemm.accumulator_type)) return {direct, false};
  const double transposed =
      kHandicap * Cost(compiler, batch, gemm.b.is_one_matrix(), b.Transposed(),
                       a.Transposed(), c.Transposed());
  return {std::min(direct, transposed), transposed < direct};
}

}  // namespace

KernelChoice ChooseMicrokernels(const Compiler& compiler, const Matrix& a,
                                const Matrix& b, const Matrix& c) {
  const Dtype accumulator_type = LaneType(c.dtype);
  const auto choice = [&](const GemmConfig& config, bool b_in_place) {
    return KernelChoice{
        .config = config,
        .full_tile = {config.a, b_in_place ? b.dtype : config.b, config.rows,
                      config.columns, config.columns, b_in_place},
        .a_in_place = a.dtype == config.a && HasDenseRows(a) &&
                      a.columns.size() % config.k_group == 0,
        .c_in_place = c.dtype == accumulator_type && HasDenseRows(c)};
  };
  if (accumulator_type == kCardlessF32 && b.dtype != kCardlessF64 &&
      HasDenseRows(b)) {
    const GemmConfig& config =
        FindConfig(compiler, kCardlessF32, kCardlessF32, kCardlessF32);
    // With one tile of rows, B is read only once and is not worth packing.
    if (a.rows.size() <= config.rows)
      return choice(config, /*b_in_place=*/true);
  }
  return choice(FindConfig(compiler, a.dtype, b.dtype, accumulator_type),
                /*b_in_place=*/false);
}

Arrangement ChooseArrangement(const Compiler& compiler, Contraction contraction,
                              const sim::Launch& launch) {
  // For a smaller contraction the estimates would take longer than they save.
  constexpr double kLeastMultiplications = 1 << 12;
  if (contraction.multiplications() < kLeastMultiplications)
    return {std::move(contraction), /*folds=*/false, /*transposes=*/false};
  Orientation best = BestOrientation(compiler, contraction, launch);
  bool folds = false;
  if (contraction.c.batch.size() > 1 &&
      (contraction.a.is_one_matrix() || contraction.b.is_one_matrix())) {
    const Arrangement folded(contraction, /*folds=*/true, /*transposes=*/false);
    const Orientation other = BestOrientation(compiler, folded.gemm, launch);
    folds = other.cost < best.cost;
    if (folds) best = other;
  }
  return {std::move(contraction), folds, best.is_transposed};
}

}  // namespace cardless::launch
