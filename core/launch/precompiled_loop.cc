// The Loop of the precompiled mode. A plugin's loop takes only whole,
// contiguous vectors of its lane type. Tails, strided operands and other dtypes
// are therefore staged in small tiles that stay in the cache.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>

#include "core/launch/loop.h"
#include "sim/bytes.h"

namespace cardless::launch {
namespace {

using jit::Pattern;

constexpr int64_t kTileElements = 512;

struct alignas(kCardlessVectorBytes) Tile {
  std::byte bytes[kTileElements * sizeof(double)];
};

// Copies a few elements in pieces of constant size, which the compiler inlines.
template <typename T, int64_t kPiece = kCardlessVectorBytes / sizeof(T)>
[[gnu::always_inline]] inline void CopyFew(T* to, const T* from,
                                           int64_t count) {
  if (count >= 2 * kPiece) return void(std::copy_n(from, count, to));
  if ((count & kPiece) != 0)
    std::memcpy(to + (count - kPiece), from + (count - kPiece),
                kPiece * sizeof(T));
  if constexpr (kPiece > 1)
    CopyFew<T, kPiece / 2>(to, from, count & (kPiece - 1));
}

class PrecompiledLoop : public Loop {
 public:
  PrecompiledLoop(const LoopSpec& spec, const NativeKernels& native)
      : Loop(std::nullopt),
        spec_(spec),
        native_(native),
        lanes_(PrecompiledLanes(*spec.formula, spec.type)),
        element_bytes_(SizeOf(spec.type)),
        group_(kCardlessVectorBytes / element_bytes_),
        cycles_(spec.slots[0].pattern == Pattern::kCycled),
        converts_(!std::ranges::all_of(spec.operands(),
                                       [&](const auto& operand) {
                                         return IsDirect(operand) ||
                                                operand.pattern ==
                                                    Pattern::kBroadcast;
                                       })),
        is_plain_(!converts_ && std::ranges::all_of(
                                    spec.operands(), [&](const auto& operand) {
                                      return operand.dtype() == spec.type &&
                                             operand.through() == spec.type &&
                                             !IsState(operand.pattern);
                                    })) {}

  void Apply(const Cursor* cursors, int64_t rows,
             int64_t columns) const override {
    if (is_plain_ && rows == 1 && (columns & (group_ - 1)) == 0) {
      return element_bytes_ == 4 ? ApplyToVectors<uint32_t>(cursors, columns)
                                 : ApplyToVectors<uint64_t>(cursors, columns);
    }
    if (!cycles_) return ApplyToRange(cursors, rows, 0, columns);
    const int64_t whole = columns & -int64_t{kCardlessRowLanes};
    ApplyToRange(cursors, rows, 0, whole);
    ApplyToRange(cursors, rows, whole, columns);
  }

 private:
  // A block of the operands. `pitch` is the distance between its rows in a
  // tile.
  struct Block {
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t columns;
    int64_t pitch;
  };

  bool IsDirect(const LoopSpec::Slot& operand) const {
    return operand.dtype() == spec_.type && operand.through() == spec_.type &&
           (operand.pattern == Pattern::kContiguous ||
            IsState(operand.pattern));
  }

  // The fast path for one row of whole vectors that needs no cast.
  template <typename T>
  void ApplyToVectors(const Cursor* cursors, int64_t columns) const {
    constexpr int kGroup = kCardlessVectorBytes / sizeof(T);
    alignas(kCardlessVectorBytes) T repeated[kCardlessMaxOperands][kGroup];
    CardlessLanes operands[kCardlessMaxOperands];
    for (int i = 0; i < spec_.count; ++i) {
      operands[i] = {reinterpret_cast<char*>(cursors[i].data), 0, -1};
      if (spec_.slots[i].pattern != Pattern::kBroadcast) continue;
      std::fill_n(repeated[i], kGroup,
                  *reinterpret_cast<const T*>(cursors[i].data));
      operands[i] = {reinterpret_cast<char*>(repeated[i]), 0, 0};
    }
    lanes_(operands, 1, columns * sizeof(T));
  }

  // Returns whether an element may safely be computed twice, which is so if no
  // output is also an input.
  bool MayRepeat(const Cursor* cursors) const {
    const std::span inputs(cursors, spec_.formula->input_count);
    const auto is_input = [&](const Cursor& output) {
      return std::ranges::count(inputs, output.data, &Cursor::data) > 0;
    };
    return !IsState(spec_.slots[0].pattern) &&
           std::none_of(cursors + inputs.size(), cursors + spec_.count,
                        is_input);
  }

  void ApplyToRange(const Cursor* cursors, int64_t rows, int64_t begin,
                    int64_t end) const {
    // If no operand is converted, only the tail has to be staged.
    const int64_t whole = converts_ ? 0 : (end - begin) & -group_;
    if (whole > 0) ApplyToColumns(cursors, rows, begin, whole, group_);
    // The tail needs no staging if the last vector can overlap the one before
    // it.
    if (whole > 0 && begin + whole < end && MayRepeat(cursors))
      return ApplyToColumns(cursors, rows, end - group_, group_, group_);
    for (int64_t first = begin + whole; first < end; first += kTileElements) {
      const int64_t count = std::min(kTileElements, end - first);
      ApplyToColumns(cursors, rows, first, count,
                     (count + group_ - 1) & -group_);
    }
  }

  void ApplyToColumns(const Cursor* cursors, int64_t rows, int64_t column,
                      int64_t columns, int64_t pitch) const {
    if (rows * pitch <= kTileElements)
      return ApplyToBlock(cursors, {0, rows, column, columns, pitch});
    const int64_t tile_rows = kTileElements / pitch;
    for (int64_t row = 0; row < rows; row += tile_rows) {
      ApplyToBlock(cursors, {row, std::min(tile_rows, rows - row), column,
                             columns, pitch});
    }
  }

  void ApplyToBlock(const Cursor* cursors, const Block& block) const {
    const int inputs = spec_.formula->input_count;
    Tile tiles[kCardlessMaxOperands];
    CardlessLanes operands[kCardlessMaxOperands];
    bool staged[kCardlessMaxOperands];
    const bool is_tail = (block.columns & (group_ - 1)) != 0;
    for (int i = 0; i < spec_.count; ++i) {
      const Cursor& cursor = cursors[i];
      const Pattern pattern = spec_.slots[i].pattern;
      staged[i] = is_tail || !IsDirect(spec_.slots[i]);
      if (!staged[i]) {
        // A block of fewer than kCardlessRowLanes columns uses each accumulator
        // once, so it runs as a map.
        const bool repeats =
            pattern == Pattern::kCycled && block.columns >= kCardlessRowLanes;
        operands[i] = {reinterpret_cast<char*>(First(pattern, cursor, block)),
                       cursor.row_stride, repeats ? 0 : -1};
        continue;
      }
      const bool repeats = pattern == Pattern::kBroadcast;
      operands[i] = {reinterpret_cast<char*>(tiles[i].bytes),
                     cursor.row_stride == 0 ? 0 : block.pitch * element_bytes_,
                     repeats ? 0 : -1};
      if (i < inputs) Stage(i, cursor, block, tiles[i], kCardlessLoad);
    }

    CardlessLanes arguments[kCardlessMaxOperands];
    std::copy_n(operands, inputs, arguments);
    for (int i = 0; i < spec_.formula->output_count; ++i) {
      arguments[inputs + i] = operands[spec_.OutputOperand(i)];
    }
    lanes_(arguments, block.rows,
           sim::RoundUp(block.columns * element_bytes_, kCardlessVectorBytes));

    for (int output = 0; output < spec_.formula->output_count; ++output) {
      const int i = spec_.OutputOperand(output);
      if (staged[i]) Stage(i, cursors[i], block, tiles[i], kCardlessStore);
    }
  }

  static std::byte* First(Pattern pattern, const Cursor& cursor,
                          const Block& block) {
    const int64_t column = pattern == Pattern::kCycled
                               ? block.column % kCardlessRowLanes
                               : block.column;
    return cursor.data + block.row * cursor.row_stride + column * cursor.stride;
  }

  // The fast path of Stage(), for a tail or a broadcast value that needs no
  // cast.
  template <typename T>
  void Move(Pattern pattern, const Cursor& cursor, const Block& block,
            Tile& tile, CardlessOpcode direction) const {
    constexpr int64_t kGroup = kCardlessVectorBytes / sizeof(T);
    for (int64_t row = 0; row < (cursor.row_stride == 0 ? 1 : block.rows);
         ++row) {
      auto* lanes = reinterpret_cast<T*>(tile.bytes) + row * block.pitch;
      auto* elements = reinterpret_cast<T*>(First(pattern, cursor, block) +
                                            row * cursor.row_stride);
      if (pattern == Pattern::kBroadcast) {
        std::fill_n(lanes, kGroup, *elements);
      } else if (direction == kCardlessStore) {
        CopyFew(elements, lanes, block.columns);
      } else {
        std::fill_n(lanes + block.pitch - kGroup, kGroup, 0);
        CopyFew(lanes, elements, block.columns);
      }
    }
  }

  // Converts between an operand and its tile. Rows that are the same memory
  // share one row of the tile.
  void Stage(int index, const Cursor& cursor, const Block& block, Tile& tile,
             CardlessOpcode direction) const {
    const LoopSpec::Slot& operand = spec_.slots[index];
    const int64_t rows = cursor.row_stride == 0 ? 1 : block.rows;
    const int64_t columns =
        operand.pattern == Pattern::kBroadcast ? group_ : block.columns;
    const int bytes = SizeOf(operand.dtype());
    if (operand.dtype() == spec_.type && operand.through() == spec_.type &&
        operand.pattern != Pattern::kStrided) {
      return bytes == 4 ? Move<uint32_t>(operand.pattern, cursor, block, tile,
                                         direction)
                        : Move<uint64_t>(operand.pattern, cursor, block, tile,
                                         direction);
    }
    Grid from = {First(operand.pattern, cursor, block), operand.dtype(),
                 cursor.stride / bytes, cursor.row_stride / bytes};
    Grid to = {tile.bytes, spec_.type, 1, block.pitch};
    if (direction == kCardlessStore) {
      std::swap(from, to);
    } else if (columns % group_ != 0) {
      // The lanes past the end are computed too. They are cleared because a
      // stray denormal there would be slow.
      for (int64_t row = 1; row <= rows; ++row) {
        std::fill_n(tile.bytes + (row * block.pitch - group_) * element_bytes_,
                    kCardlessVectorBytes, std::byte{0});
      }
    }

    Tile rounding;
    if (operand.through() != operand.dtype()) {
      const Grid rounded = {rounding.bytes, operand.through(), 1, block.pitch};
      native_.convert(rounded, from, rows, columns);
      from = rounded;
    }
    native_.convert(to, from, rows, columns);
  }

  const LoopSpec spec_;
  const NativeKernels& native_;
  const CardlessLoop lanes_;
  const int64_t element_bytes_;
  // The number of elements in the widest vector, which is a power of two.
  const int64_t group_;
  const bool cycles_;
  const bool converts_;
  const bool is_plain_;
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
