// Fused formulas in the precompiled mode. Each formula keeps its own loop, and
// all of them run on one tile before any runs on the next. A value that is not
// stored passes through a buffer in the L1 cache. The buffer has the dtype of
// the tensor that it stands for, so fusion changes no bit.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/launch/loop.h"
#include "core/launch/scratch.h"
#include "sim/bytes.h"

namespace cardless::launch {
namespace {

using jit::Pattern;

constexpr int64_t kTileElements = kLongestUncutRow;
constexpr int64_t kBufferBytes = kTileElements * sizeof(double);

// Runs a link of kCastFormula, which has no precompiled loop of its own.
class CastLoop : public Loop {
 public:
  CastLoop(const LoopSpec& spec, const NativeKernels& native)
      : Loop(std::nullopt),
        from_(spec.slots[0].dtype()),
        to_(spec.slots[1].dtype()),
        native_(native) {}

  void Apply(const Cursor* cursors, int64_t rows,
             int64_t columns) const override {
    native_.convert(GridOf(cursors[1], to_), GridOf(cursors[0], from_), rows,
                    columns);
  }

 private:
  static Grid GridOf(const Cursor& cursor, Dtype dtype) {
    return {cursor.data, dtype, cursor.stride / SizeOf(dtype),
            cursor.row_stride / SizeOf(dtype)};
  }

  const Dtype from_;
  const Dtype to_;
  const NativeKernels& native_;
};

class PrecompiledChain : public Loop {
 public:
  PrecompiledChain(const Chain& chain, const NativeKernels& native)
      : Loop(std::nullopt) {
    std::vector<Place> outputs;
    // For each buffer, the last link that uses it.
    std::vector<size_t> busy_until;
    for (size_t index = 0; index < chain.size(); ++index) {
      auto [spec, wires] = chain[index];
      Stage stage = {.count = spec.count};
      for (int i = 0; i < spec.count; ++i) {
        LoopSpec::Slot& slot = spec.slots[i];
        if (wires[i] >= 0) {
          stage.places[i] = {wires[i], slot.pattern};
        } else if (i < spec.formula->input_count) {
          stage.places[i] = outputs[Link::Forward(wires[i])];
        } else if (spec.formula == &kCastFormula &&
                   slot.dtype() == spec.slots[0].dtype()) {
          // A GEMM's accumulators already are its result.
          stage.places[i] = stage.places[0];
          stage.count = 0;
        } else {
          auto free = std::ranges::find_if(
              busy_until, [&](size_t last) { return last < index; });
          if (free == busy_until.end()) free = busy_until.insert(free, 0);
          *free = LastReader(chain, index,
                             outputs.size() + i - spec.formula->input_count);
          stage.places[i] = {static_cast<int>(free - busy_until.begin()),
                             Pattern::kContiguous, SizeOf(slot.dtype())};
        }
        slot.pattern = stage.places[i].pattern;
      }
      for (int i = 0; i < spec.formula->output_count; ++i)
        outputs.push_back(stage.places[spec.OutputOperand(i)]);
      if (stage.count == 0) continue;
      stage.loop = spec.formula == &kCastFormula
                       ? std::make_shared<CastLoop>(spec, native)
                       : MakePrecompiledLoop(spec, native);
      stages_.push_back(std::move(stage));
    }
    buffers_ = std::ssize(busy_until);
  }

  void Apply(const Cursor* cursors, int64_t rows,
             int64_t columns) const override {
    const Scratch scratch;
    std::byte* buffers = Scratch::Take(buffers_ * kBufferBytes);
    const int64_t width = std::min(columns, kTileElements);
    const int64_t pitch = sim::RoundUp(width, kCardlessRowLanes);
    const int64_t height = kTileElements / pitch;
    for (int64_t row = 0; row < rows; row += height) {
      for (int64_t column = 0; column < columns; column += width) {
        for (const Stage& stage : stages_) {
          Cursor placed[kCardlessMaxOperands];
          for (int i = 0; i < stage.count; ++i) {
            const auto [index, pattern, bytes] = stage.places[i];
            placed[i] = bytes == 0
                            ? Advanced(cursors[index], pattern, row, column)
                            : Cursor{buffers + index * kBufferBytes, bytes,
                                     pitch * bytes};
          }
          stage.loop->Apply(placed, std::min(height, rows - row),
                            std::min(width, columns - column));
        }
      }
    }
  }

 private:
  // Where a slot's values are: in an operand of the chain, or in a buffer.
  struct Place {
    int index;
    Pattern pattern;
    int64_t buffered_bytes = 0;  // The size of an element, or 0 for an operand.
  };

  struct Stage {
    std::shared_ptr<const Loop> loop;
    int count;
    std::array<Place, kCardlessMaxOperands> places;
  };

  // Returns the last link that reads the chain's output number `output`, which
  // the link `writer` computes.
  static size_t LastReader(const Chain& chain, size_t writer, size_t output) {
    size_t last = chain.size() - 1;
    const auto reads = [&](const Link& link) {
      return std::count(link.wires.begin(),
                        link.wires.begin() + link.spec.formula->input_count,
                        Link::Forward(static_cast<int>(output))) > 0;
    };
    while (last > writer && !reads(chain[last])) --last;
    return last;
  }

  std::vector<Stage> stages_;
  int64_t buffers_;
};

}  // namespace

std::shared_ptr<const Loop> MakePrecompiledLoop(const Chain& chain,
                                                const NativeKernels& native) {
  return std::make_shared<PrecompiledChain>(chain, native);
}

}  // namespace cardless::launch
