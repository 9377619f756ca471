// The kernel of a CardlessRows. It takes a few rows at a time, and runs every
// pass on them while they are in the cache. Vectors run along the rows, or
// across them if adjacent rows are nearer than a row's own elements, as in a
// softmax over channels.
//
// Tiles and the parts of sums are cut by shapes alone, so the thread count
// changes no bit.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "core/launch/compiler.h"
#include "core/launch/index_space.h"
#include "core/launch/kernels.h"
#include "core/launch/loop.h"
#include "core/launch/scratch.h"
#include "sim/bytes.h"

namespace cardless::launch {
namespace {

using jit::Pattern;
using sim::CeilDiv;

// What a tile's elements take, over all the values. A tile that fits the L1
// cache would lose more by its extra calls than it gains.
constexpr int64_t kTileBytes = 64 * sim::kKiB;
constexpr int64_t kMostRowsPerTile = 512;
// Across rows, a narrower tile would leave the hardware prefetcher no run to
// follow.
constexpr int64_t kLeastRowsAcross = 128;
// A sum is cut into pieces that add about this many terms one after another,
// which bounds its rounding error.
constexpr int64_t kTermsPerPiece = 1024;
// A sum over several rows has a copy for each part of the rows.
constexpr int64_t kElementsPerPart = 32768;
constexpr int64_t kMostParts = 64;

enum class Home : uint8_t {
  kOperand,
  kStatistic,  // Scratch with an element for each row of a tile.
  kTile,       // Scratch with all the elements of a tile.
  kPartSums,   // One part's sums, which stand for an operand.
};

struct Value {
  Home home = Home::kOperand;
  int operand = -1;
  bool varies_along_row = false;
  int64_t offset = 0;  // In the scratch of a tile, or in the sums of a part.
  // Strides in bytes: within a row, and from row to row. Each list starts with
  // the innermost dimension.
  sim::Dims along;
  sim::Dims across;
};

struct Pass {
  std::shared_ptr<const Loop> loop;
  absl::InlinedVector<int, kCardlessMaxOperands> slots;  // Indices of values.
  int totals;
  bool maximizes;
  bool is_per_row;
};

class RowKernel : public sim::Kernel {
 public:
  RowKernel(const CardlessRows& rows, const NativeKernels& native)
      : native_(native), type_(rows.dtype), lane_bytes_(SizeOf(rows.dtype)) {}

  absl::Status Plan(Compiler& compiler, const CardlessRows& rows,
                    const sim::Launch& launch) {
    Classify(rows, launch.operands);
    SplitDimensions(rows.row_dims, launch.operands);
    ChooseTile(launch.operands);
    PlaceScratch(launch.operands);
    for (int i = 0; i < rows.pass_count; ++i)
      ABSL_RETURN_IF_ERROR(
          Compile(compiler, *rows.passes[i], passes_[i], launch));
    return absl::OkStatus();
  }

  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const override {
    const int64_t tiles =
        tiles_per_run_ * Product(std::span(across_).subspan(1));
    const int64_t elements = Product(across_) * Product(along_);
    const int64_t parts =
        part_bytes_ == 0
            ? tiles
            : std::max<int64_t>(1, std::min({tiles, kMostParts,
                                             elements / kElementsPerPart}));
    const Scratch scratch;
    std::byte* sums = Scratch::Take(parts * part_bytes_);
    ForRanges(launch, pool, parts, elements / std::max<int64_t>(parts, 1) + 1,
              [&](int64_t begin, int64_t end) {
                const Scratch own;
                std::byte* tile_scratch = Scratch::Take(scratch_bytes_);
                for (int64_t part = begin; part < end; ++part) {
                  std::byte* part_sums = sums + part * part_bytes_;
                  std::fill_n(part_sums, part_bytes_, std::byte{0});
                  for (int64_t tile = tiles * part / parts,
                               last = tiles * (part + 1) / parts;
                       tile < last; ++tile)
                    RunTile(launch, tile, tile_scratch, part_sums);
                }
              });
    if (part_bytes_ > 0) StoreSums(launch, sums, parts);
    return absl::OkStatus();
  }

  bool generated() const override {
    return !passes_.empty() && passes_[0].loop->generated();
  }

 private:
  using Pointers = absl::InlinedVector<std::byte*, 24>;

  // ---- Planning ----

  void Classify(const CardlessRows& rows, const sim::Operands& operands) {
    const size_t rank = operands[0].sizes.size();
    values_.resize(rows.value_count);
    for (int i = 0, next = 0; i < rows.value_count; ++i) {
      if (rows.values[i].tag == kCardlessNone) continue;
      values_[i].operand = next;
      const sim::Dims& sizes = operands[next++].sizes;
      for (size_t dim = 0; dim < sizes.size(); ++dim) {
        values_[i].varies_along_row |=
            sizes[dim] != 1 &&
            (rows.row_dims >> (rank - sizes.size() + dim) & 1) != 0;
      }
    }
    for (const CardlessPass* given : std::span(rows.passes, rows.pass_count)) {
      const int inputs = given->formula->input_count - given->total_count;
      const std::span all(given->operands,
                          inputs + given->formula->output_count);
      const auto varies = [&](int index) {
        return values_[index].varies_along_row;
      };
      const Pass& pass = passes_.emplace_back(Pass{
          .totals = given->total_count,
          .maximizes = given->maximizes != 0,
          .is_per_row =
              given->total_count == 0 && std::ranges::none_of(all, varies)});
      for (int i = 0; const int index : all.subspan(inputs)) {
        Value& value = values_[index];
        const bool is_total = i++ < pass.totals;
        if (value.operand >= 0) {
          if (is_total) value.home = Home::kPartSums;
        } else {
          value.varies_along_row = !is_total && !pass.is_per_row;
          value.home = value.varies_along_row ? Home::kTile : Home::kStatistic;
        }
      }
    }
  }

  // Coalesces the dimensions within a row, and apart from them the others. Both
  // lists are padded, so that the loops need not test their lengths.
  void SplitDimensions(uint64_t row_dims, const sim::Operands& operands) {
    const sim::Dims& sizes = operands[0].sizes;
    for (const bool is_along : {true, false}) {
      sim::Operands views(operands.size());
      for (size_t i = 0; i < operands.size(); ++i) {
        const sim::Operand& operand = operands[i];
        const size_t lacking = sizes.size() - operand.sizes.size();
        for (size_t dim = 0; dim < sizes.size(); ++dim) {
          if (((row_dims >> dim & 1) != 0) != is_along) continue;
          const bool repeats =
              dim < lacking || operand.sizes[dim - lacking] == 1;
          views[i].sizes.push_back(sizes[dim]);
          views[i].strides.push_back(
              repeats ? 0 : ByteStride(operand, dim - lacking));
        }
      }
      Coalesce(views);
      sim::Dims& extents = is_along ? along_ : across_;
      extents = views[0].sizes;
      extents.resize(std::max<size_t>(extents.size(), is_along ? 2 : 1), 1);
      for (Value& value : values_) {
        sim::Dims& strides = is_along ? value.along : value.across;
        if (value.operand >= 0) strides = views[value.operand].strides;
        strides.resize(extents.size());
      }
    }
    runs_across_ =
        across_[0] > 1 &&
        (along_[0] == 1 || (values_[0].across[0] != 0 &&
                            values_[0].across[0] < values_[0].along[0]));
  }

  void ChooseTile(const sim::Operands& operands) {
    int64_t element_bytes = 0;
    for (const Value& value : values_) {
      if (value.home == Home::kTile) element_bytes += lane_bytes_;
      if (value.home == Home::kOperand && value.varies_along_row &&
          value.across[0] != 0)
        element_bytes += operands[value.operand].element_bytes;
    }
    const int64_t fitting =
        kTileBytes / std::max<int64_t>(element_bytes * Product(along_), 1);
    tile_rows_ = runs_across_
                     ? std::clamp(fitting / kLeastRowsAcross * kLeastRowsAcross,
                                  kLeastRowsAcross, kMostRowsPerTile)
                     : std::clamp<int64_t>(fitting, 1, kMostRowsPerTile);
    tile_rows_ = std::clamp<int64_t>(across_[0], 1, tile_rows_);
    tiles_per_run_ = CeilDiv(across_[0], tile_rows_);
  }

  // Lays out each value that is not an operand.
  void PlaceScratch(const sim::Operands& operands) {
    const auto take = [](int64_t& used, int64_t bytes) {
      return std::exchange(
          used, used + sim::RoundUp(bytes + 1, kCardlessVectorBytes));
    };
    for (Value& value : values_) {
      if (value.home == Home::kOperand) continue;
      if (value.home == Home::kPartSums) {
        const sim::Operand& target = operands[value.operand];
        for (sim::Dims* strides : {&value.along, &value.across}) {
          for (int64_t& stride : *strides)
            stride = stride / target.element_bytes * lane_bytes_;
        }
        value.offset = take(part_bytes_, Product(target.sizes) * lane_bytes_);
        continue;
      }
      int64_t bytes = lane_bytes_;
      const auto next = [&](int64_t extent) {
        return std::exchange(bytes, bytes * extent);
      };
      if (runs_across_) value.across[0] = next(tile_rows_);
      for (size_t dim = 0; dim < along_.size() && value.varies_along_row; ++dim)
        value.along[dim] = next(along_[dim]);
      if (!runs_across_) value.across[0] = next(tile_rows_);
      // A statistic is followed by the sum of its earlier pieces.
      value.offset =
          take(scratch_bytes_, value.varies_along_row ? bytes : 2 * bytes);
    }
  }

  absl::Status Compile(Compiler& compiler, const CardlessPass& given,
                       Pass& pass, const sim::Launch& launch) {
    const int inputs = given.formula->input_count - pass.totals;
    const std::span all(given.operands, inputs + given.formula->output_count);
    const std::span totals = all.subspan(inputs, pass.totals);
    const bool is_across = runs_across_ || pass.is_per_row;
    const auto stride = [&](int index) {
      return (is_across ? values_[index].across : values_[index].along)[0];
    };
    const bool has_columns = (is_across ? across_ : along_)[0] > 1;
    const auto folded = std::ranges::count(totals, 0, stride);
    if (folded != 0 && folded != pass.totals && has_columns)
      return absl::InvalidArgumentError("the totals of a pass differ in shape");
    // A total that is not folded is updated in memory, as an input and an
    // output of a map.
    const bool folds = folded != 0 && has_columns;

    LoopSpec spec(*given.formula, type_);
    const auto add = [&](int index,
                         std::optional<Pattern> pattern = std::nullopt) {
      const Value& value = values_[index];
      const Dtype dtype = value.home == Home::kOperand
                              ? DtypeOf(launch.operands[value.operand])
                              : type_;
      spec.Add(dtype,
               pattern.value_or(!has_columns || stride(index) == SizeOf(dtype)
                                    ? Pattern::kContiguous
                                : stride(index) == 0 ? Pattern::kBroadcast
                                                     : Pattern::kStrided));
      pass.slots.push_back(index);
    };
    for (const int index : totals)
      folds
          ? add(index, pass.maximizes ? Pattern::kMaximized : Pattern::kSummed)
          : add(index);
    for (const int index : all.first(inputs)) add(index);
    for (const int index : all.subspan(inputs + (folds ? pass.totals : 0)))
      stride(index) == 0 && has_columns ? add(index, Pattern::kStrided)
                                        : add(index);
    ABSL_ASSIGN_OR_RETURN(pass.loop, compiler.GetLoop(spec, launch.op));
    return absl::OkStatus();
  }

  // ---- Running ----

  void RunTile(const sim::Launch& launch, int64_t tile, std::byte* scratch,
               std::byte* part_sums) const {
    const int64_t first = tile % tiles_per_run_ * tile_rows_;
    const int64_t rows = std::min(tile_rows_, across_[0] - first);
    Pointers origins(values_.size());
    for (size_t i = 0; i < values_.size(); ++i) {
      const Value& value = values_[i];
      if (value.home == Home::kStatistic || value.home == Home::kTile) {
        origins[i] = scratch + value.offset;
        continue;
      }
      origins[i] =
          (value.home == Home::kOperand ? launch.operands[value.operand].begin()
                                        : part_sums + value.offset) +
          first * value.across[0] +
          OffsetOf(tile / tiles_per_run_, across_, value.across, 1);
    }
    for (const Pass& pass : passes_) {
      if (!pass.is_per_row) {
        type_ == kCardlessF32 ? RunPass<float>(pass, origins, rows)
                              : RunPass<double>(pass, origins, rows);
        continue;
      }
      Cursor cursors[kCardlessMaxOperands];
      for (int i = 0; const int index : pass.slots)
        cursors[i++] = {origins[index], values_[index].across[0], 0};
      pass.loop->Apply(cursors, 1, rows);
    }
  }

  // Returns the offset of a linear index over the dimensions from `first` on.
  static int64_t OffsetOf(int64_t index, const sim::Dims& extents,
                          const sim::Dims& strides, size_t first) {
    int64_t offset = 0;
    for (size_t dim = first; index != 0; index /= extents[dim++])
      offset += index % extents[dim] * strides[dim];
    return offset;
  }

  template <typename T>
  void RunPass(const Pass& pass, const Pointers& origins, int64_t rows) const {
    const auto for_each_statistic = [&](auto visit) {
      for (const int index : std::span(pass.slots).first(pass.totals)) {
        if (values_[index].home != Home::kStatistic) continue;
        T* totals = reinterpret_cast<T*>(origins[index]);
        for (int64_t row = 0; row < rows; ++row)
          visit(totals[row], totals[tile_rows_ + row]);
      }
    };
    for_each_statistic([&](T& total, T& earlier) {
      total = pass.maximizes ? static_cast<T>(-HUGE_VAL) : 0;
      earlier = 0;
    });
    int64_t terms = 0;
    bool was_cut = false;
    ForEachPiece(pass, origins, rows, [&](int64_t more_terms) {
      if (!pass.maximizes && terms >= kTermsPerPiece) {
        for_each_statistic(
            [](T& total, T& earlier) { earlier += std::exchange(total, 0); });
        terms = 0;
        was_cut = true;
      }
      terms += more_terms;
    });
    if (was_cut)
      for_each_statistic([](T& total, T earlier) { total += earlier; });
  }

  // Applies the pass to a tile, in as few calls as it can. Before each call,
  // `announce` gets the number of terms that the call will add to a total in
  // memory.
  void ForEachPiece(const Pass& pass, const Pointers& origins, int64_t rows,
                    auto announce) const {
    Cursor cursors[kCardlessMaxOperands];
    // `place` gives a value's cursor, from the start of its tile.
    const auto apply = [&](int64_t height, int64_t width, auto place) {
      for (int i = 0; const int index : pass.slots)
        cursors[i++] = place(values_[index], origins[index]);
      pass.loop->Apply(cursors, height, width);
    };
    const int64_t outer =
        Product(std::span(along_).subspan(runs_across_ ? 1 : 2));
    const int64_t longest =
        kTermsPerPiece * (runs_across_ ? 1 : kCardlessRowLanes);
    for (int64_t block = 0; block < outer; ++block) {
      for (int64_t begin = 0; begin < along_[0]; begin += longest) {
        const int64_t count = std::min(longest, along_[0] - begin);
        const auto start = [&](const Value& value, std::byte* origin) {
          return origin + begin * value.along[0] +
                 OffsetOf(block, along_, value.along, runs_across_ ? 1 : 2);
        };
        if (runs_across_) {
          announce(count);
          apply(count, rows, [&](const Value& value, std::byte* origin) {
            return Cursor{start(value, origin), value.across[0],
                          value.along[0]};
          });
        } else if (along_[1] == 1) {
          announce(1);
          apply(rows, count, [&](const Value& value, std::byte* origin) {
            return Cursor{start(value, origin), value.along[0],
                          value.across[0]};
          });
        } else {
          for (int64_t line = 0; line < along_[1]; line += kTermsPerPiece) {
            const int64_t lines = std::min(kTermsPerPiece, along_[1] - line);
            announce(lines);
            for (int64_t row = 0; row < rows; ++row) {
              apply(lines, count, [&](const Value& value, std::byte* origin) {
                return Cursor{start(value, origin) + line * value.along[1] +
                                  row * value.across[0],
                              value.along[0], value.along[1]};
              });
            }
          }
        }
      }
    }
  }

  // Adds up the parts' sums in order, and casts them to their operands.
  void StoreSums(const sim::Launch& launch, std::byte* sums,
                 int64_t parts) const {
    VisitDtype<kWideFloats>(type_, [&]<typename T>() {
      const std::span totals(reinterpret_cast<T*>(sums),
                             part_bytes_ / sizeof(T));
      for (int64_t part = 1; part < parts; ++part) {
        const T* terms = reinterpret_cast<const T*>(sums + part * part_bytes_);
        for (T& total : totals) total += *terms++;
      }
    });
    for (const Value& value : values_) {
      if (value.home != Home::kPartSums) continue;
      const sim::Operand& target = launch.operands[value.operand];
      if (const int64_t count = Product(target.sizes); count > 0)
        native_.convert({target.data, DtypeOf(target)},
                        {sums + value.offset, type_}, 1, count);
    }
  }

  const NativeKernels& native_;
  const Dtype type_;
  const int64_t lane_bytes_;
  std::vector<Value> values_;
  std::vector<Pass> passes_;
  // The sizes within a row and from row to row, with the innermost first.
  sim::Dims along_;
  sim::Dims across_;
  bool runs_across_ = false;
  int64_t tile_rows_ = 1;
  int64_t tiles_per_run_ = 0;
  int64_t scratch_bytes_ = 0;
  int64_t part_bytes_ = 0;
};

}  // namespace

absl::Status PlanRows(Compiler& compiler, const CardlessRows& rows,
                      sim::Launch& launch) {
  auto kernel = std::make_shared<RowKernel>(rows, compiler.native());
  ABSL_RETURN_IF_ERROR(kernel->Plan(compiler, rows, launch));
  launch.kernel = std::move(kernel);
  return absl::OkStatus();
}

}  // namespace cardless::launch
