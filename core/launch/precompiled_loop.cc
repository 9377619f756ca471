// The Loop of the precompiled mode. A plugin's loop reads and writes most
// operands in place. The others, such as strided ones, are staged in small
// tiles that stay in the cache.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "core/launch/loop.h"
#include "core/launch/scratch.h"
#include "sim/bytes.h"

namespace cardless::launch {
namespace {

using jit::Pattern;

constexpr int64_t kTileElements = kLongestUncutRow;
constexpr int64_t kTileBytes = kTileElements * int64_t{sizeof(double)};

// Returns the form in which the formula's loop takes an operand in place, or
// nullopt if it has to be staged.
std::optional<int64_t> FormOf(const LoopSpec& spec, LoopSpec::Slot slot) {
  // No rounding changes a bool.
  if (slot.through() != slot.dtype() && slot.dtype() != kCardlessBool)
    return std::nullopt;
  const uint64_t stored = spec.formula->stored_dtypes;
  if (slot.dtype() != spec.type) {
    const bool converts =
        slot.pattern == Pattern::kContiguous && SizeOf(spec.type) == 4 &&
        SizeOf(slot.dtype()) < 4 && (stored >> slot.dtype() & 1) != 0 &&
        (spec.type == kCardlessF32 || slot.dtype() == kCardlessBool);
    if (converts) return kCardlessNarrowLanes + int64_t{slot.dtype()};
    return std::nullopt;
  }
  switch (slot.pattern) {
    case Pattern::kStrided:
      return std::nullopt;
    case Pattern::kBroadcast:
      return stored != 0 ? std::optional<int64_t>(kCardlessOneLane)
                         : std::nullopt;
    case Pattern::kCycled:
      return kCardlessRepeatedLanes;
    case Pattern::kSummed:
      return kCardlessSummedLanes;
    case Pattern::kMaximized:
      return kCardlessMaximizedLanes;
    default:
      return kCardlessDenseLanes;
  }
}

class PrecompiledLoop : public Loop {
 public:
  PrecompiledLoop(const LoopSpec& spec, const NativeKernels& native)
      : Loop(spec),
        spec_(spec),
        native_(native),
        lanes_(PrecompiledLanes(*spec.formula, spec.type)),
        lane_bytes_(SizeOf(spec.type)),
        inputs_(spec.formula->input_count),
        arguments_(inputs_ + spec.formula->output_count),
        takes_tails_(spec.formula->stored_dtypes != 0) {
    for (int i = 0; i < arguments_; ++i)
      slots_[i] = i < inputs_ ? i : spec.OutputOperand(i - inputs_);
    for (int i = 0; i < spec.count; ++i) {
      const std::optional<int64_t> form = FormOf(spec, spec.slots[i]);
      const bool is_one_lane =
          takes_tails_ && spec.slots[i].pattern == Pattern::kBroadcast;
      forms_[i] =
          form.value_or(is_one_lane ? kCardlessOneLane : kCardlessDenseLanes);
      if (!form) staged_ |= 1U << i;
      stages_columns_ |= !form && !is_one_lane;
    }
  }

  void Apply(const Cursor* cursors, int64_t rows,
             int64_t columns) const override {
    if (staged_ != 0 || !takes_tails_)
      return ApplyByTiles(cursors, rows, columns);
    CardlessLanes arguments[kCardlessMaxOperands];
    for (int i = 0; i < arguments_; ++i) {
      const Cursor& cursor = cursors[slots_[i]];
      arguments[i] = {reinterpret_cast<char*>(cursor.data), cursor.row_stride,
                      forms_[slots_[i]]};
    }
    lanes_(arguments, rows, columns * lane_bytes_);
  }

 private:
  struct Block {
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t columns;
    int64_t pitch;  // The distance between two rows of a tile.
  };

  void ApplyByTiles(const Cursor* cursors, int64_t rows,
                    int64_t columns) const {
    const Scratch scratch;
    std::byte* tiles = Scratch::Take((spec_.count + 1) * kTileBytes);
    // If all rows update the same staged output, each has to see the last
    // one's.
    bool rows_depend = false;
    for (int i = inputs_; i < arguments_; ++i)
      rows_depend |=
          (staged_ >> slots_[i] & 1) != 0 && cursors[slots_[i]].row_stride == 0;
    const bool cuts = stages_columns_ || !takes_tails_;
    for (int64_t column = 0, count = 0; column < columns; column += count) {
      count = cuts ? std::min(kTileElements, columns - column) : columns;
      if (!takes_tails_ && count > kCardlessRowLanes)
        count -= count % kCardlessRowLanes;
      const int64_t pitch =
          cuts ? sim::RoundUp(count, kCardlessVectorBytes / lane_bytes_) : 1;
      const int64_t step = rows_depend ? 1 : kTileElements / pitch;
      for (int64_t row = 0; row < rows; row += step) {
        ApplyToBlock(cursors,
                     {row, std::min(step, rows - row), column, count, pitch},
                     tiles);
      }
    }
  }

  void ApplyToBlock(const Cursor* cursors, const Block& block,
                    std::byte* tiles) const {
    // A loop of ABI 1's first release takes only whole vectors, so it gets a
    // row's tail as a map over padded tiles.
    const bool pads = !takes_tails_ && block.columns % kCardlessRowLanes != 0;
    const auto is_staged = [&](int slot) {
      return pads || (staged_ >> slot & 1) != 0;
    };
    const auto tile = [&](int slot) { return tiles + slot * kTileBytes; };

    CardlessLanes arguments[kCardlessMaxOperands];
    for (int i = 0; i < arguments_; ++i) {
      const int slot = slots_[i];
      const Cursor& cursor = cursors[slot];
      if (!is_staged(slot)) {
        arguments[i] = {reinterpret_cast<char*>(First(slot, cursor, block)),
                        cursor.row_stride, forms_[slot]};
        continue;
      }
      arguments[i] = {reinterpret_cast<char*>(tile(slot)),
                      cursor.row_stride == 0 ? 0 : block.pitch * lane_bytes_,
                      pads ? int64_t{kCardlessDenseLanes} : forms_[slot]};
      if (i >= inputs_) continue;
      // A stray denormal past the end would be slow.
      if (pads)
        std::memset(tile(slot), 0, block.rows * block.pitch * lane_bytes_);
      Stage(slot, cursor, block, tile(slot), tile(spec_.count), kCardlessLoad);
    }
    lanes_(arguments, block.rows,
           (pads ? block.pitch : block.columns) * lane_bytes_);
    for (int i = inputs_; i < arguments_; ++i) {
      if (const int slot = slots_[i]; is_staged(slot))
        Stage(slot, cursors[slot], block, tile(slot), tile(spec_.count),
              kCardlessStore);
    }
  }

  std::byte* First(int slot, const Cursor& cursor, const Block& block) const {
    return Advanced(cursor, spec_.slots[slot].pattern, block.row, block.column)
        .data;
  }

  // Converts between an operand and its tile. Rows that are the same memory
  // share one row of the tile.
  void Stage(int slot, const Cursor& cursor, const Block& block,
             std::byte* tile, std::byte* spare,
             CardlessOpcode direction) const {
    const LoopSpec::Slot& operand = spec_.slots[slot];
    const int bytes = SizeOf(operand.dtype());
    int64_t rows = cursor.row_stride == 0 ? 1 : block.rows;
    int64_t columns = block.columns;
    Grid from = {First(slot, cursor, block), operand.dtype(),
                 cursor.stride / bytes, cursor.row_stride / bytes};
    Grid to = {tile, spec_.type, 1, block.pitch};
    const Grid rounded = {spare, operand.through(), 1, block.pitch};
    if (forms_[slot] == kCardlessOneLane) {
      // The rows' values are converted as if they were one row.
      columns = std::exchange(rows, 1);
      from.stride = from.row_stride;
      to.stride = block.pitch;
    }
    if (direction == kCardlessStore) std::swap(from, to);
    if (operand.through() != operand.dtype()) {
      native_.convert(rounded, from, rows, columns);
      from = rounded;
    }
    native_.convert(to, from, rows, columns);
  }

  const LoopSpec spec_;
  const NativeKernels& native_;
  const CardlessLoop lanes_;
  const int64_t lane_bytes_;
  const int inputs_;
  const int arguments_;
  const bool takes_tails_;
  // The slot of each argument of the plugin's loop, and the form of each slot.
  std::array<int, kCardlessMaxOperands> slots_;
  std::array<int64_t, kCardlessMaxOperands> forms_;
  uint32_t staged_ = 0;  // Bit i is set if slot i is staged.
  // Whether a staged operand has more than one value in a row.
  bool stages_columns_ = false;
};

}  // namespace

CardlessLoop PrecompiledLanes(const CardlessFormula& formula, Dtype type) {
  if (IsFloat(type)) return type == kCardlessF32 ? formula.f32 : formula.f64;
  return type == kCardlessI32 ? formula.i32 : formula.i64;
}

std::shared_ptr<const Loop> MakePrecompiledLoop(const LoopSpec& spec,
                                                const NativeKernels& native) {
  return std::make_shared<PrecompiledLoop>(spec, native);
}

}  // namespace cardless::launch
