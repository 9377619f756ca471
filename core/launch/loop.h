// A Loop is a formula that has been made runnable for operands of given dtypes
// and stride patterns.

#ifndef CARDLESS_CORE_LAUNCH_LOOP_H_
#define CARDLESS_CORE_LAUNCH_LOOP_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/launch/index_space.h"
#include "core/launch/native.h"
#include "core/plugin/abi.h"
#include "jit/code.h"
#include "jit/ir/program.h"
#include "sim/launch.h"

namespace cardless::launch {

// Everything that a loop is specialised to. It is hashed and compared as bytes,
// so it must have no padding.
struct LoopSpec {
  // Describes one operand of the formula.
  struct Slot {
    Dtype dtype() const { return static_cast<Dtype>(stored); }
    Dtype through() const { return static_cast<Dtype>(rounded); }

    uint8_t stored;
    // The dtype to which values are rounded between memory and the lanes.
    uint8_t rounded;
    jit::Pattern pattern;
  };

  LoopSpec(const CardlessFormula& formula, Dtype type)
      : formula(&formula), type(type) {}

  // Appends an operand. The inputs come first, and then the outputs. An
  // accumulator is added once, as an input, and is also an output.
  void Add(Dtype dtype, jit::Pattern pattern, Dtype through) {
    slots[count++] = {static_cast<uint8_t>(dtype),
                      static_cast<uint8_t>(through), pattern};
  }
  void Add(Dtype dtype, jit::Pattern pattern) { Add(dtype, pattern, dtype); }
  // Appends an operand of an operator whose promoted dtype is `common`.
  void Add(const sim::Operand& operand, Dtype common);

  std::span<const Slot> operands() const {
    return std::span(slots).first(count);
  }
  // Returns the slot that receives the formula's output `index`.
  int OutputOperand(int index) const;

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(this), sizeof *this};
  }
  bool operator==(const LoopSpec& other) const {
    return bytes() == other.bytes();
  }
  template <typename H>
  friend H AbslHashValue(H h, const LoopSpec& spec) {
    return H::combine(std::move(h), spec.bytes());
  }

  const CardlessFormula* formula;
  Dtype type;  // The type of the lanes.
  int count = 0;
  std::array<Slot, kCardlessMaxOperands> slots = {};
};
static_assert(std::has_unique_object_representations_v<LoopSpec>);

jit::Pattern PatternOf(const sim::Operand& operand);

// Returns the cursor of the block that starts at this row and column. If the
// operand is a row's state, `column` has to be a multiple of kCardlessRowLanes.
inline Cursor Advanced(Cursor cursor, jit::Pattern pattern, int64_t row,
                       int64_t column) {
  cursor.data += row * cursor.row_stride +
                 (IsRowState(pattern) ? 0 : column * cursor.stride);
  return cursor;
}

// A precompiled loop may cut a longer row into tiles, and folds a state after
// each. Up to this length, a folded sum thus has the same bits fused or not.
inline constexpr int64_t kLongestUncutRow = 1024;

// The formula of a link that only casts, such as a copy between dtypes.
inline constexpr CardlessFormula kCastFormula = {
    .struct_size = sizeof(CardlessFormula),
    .input_count = 1,
    .output_count = 1,
    .dtypes = kAnyDtype,
    .trace = [](CardlessTracer*, Dtype, const int32_t* inputs,
                int32_t* outputs) { *outputs = *inputs; }};

// One formula of a fused loop. Each slot has a wire, which says where its value
// comes from or goes to. A wire that is not negative is an operand of the loop.
struct Link {
  // This is the wire of an output that is not stored.
  static constexpr int8_t kDropped = -1;
  // Returns the wire of an input that takes the chain's earlier output `index`.
  // The function is its own inverse.
  static constexpr int Forward(int index) { return ~index; }

  bool operator==(const Link&) const = default;
  template <typename H>
  friend H AbslHashValue(H h, const Link& link) {
    return H::combine(std::move(h), link.spec, link.wires);
  }

  LoopSpec spec;
  std::array<int8_t, kCardlessMaxOperands> wires = {};
};
using Chain = std::vector<Link>;

// When a Loop is a launch's kernel, it runs as a pointwise operator on the
// launch's coalesced operands.
class Loop : public sim::Kernel {
 public:
  explicit Loop(const std::optional<LoopSpec>& spec);

  // Only the loop of a single formula has a spec, and only such a loop can be
  // fused.
  const std::optional<LoopSpec>& spec() const { return spec_; }

  // Applies the formula to a block of at least one row and one column.
  virtual void Apply(const Cursor* cursors, int64_t rows,
                     int64_t columns) const = 0;

  // About this many elements make the overhead of Apply() negligible.
  static constexpr int64_t kElementsPerCall = 2048;

  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const final;

  // Applies the formula to the linear indices [begin, end) of the launch.
  void RunRange(const sim::Launch& launch, int64_t begin, int64_t end) const;

 private:
  const std::optional<LoopSpec> spec_;
  // Whether every input is broadcast along a row, which is then faster to copy
  // than to compute.
  const bool fills_;
};

// Traces the chain's formulas into one program, with their loads, casts and
// stores.
absl::StatusOr<jit::Program> Trace(const Chain& chain);
std::shared_ptr<const Loop> MakeGeneratedLoop(
    const Chain& chain, std::shared_ptr<const jit::Code> code);

std::shared_ptr<const Loop> MakePrecompiledLoop(const LoopSpec& spec,
                                                const NativeKernels& native);
std::shared_ptr<const Loop> MakePrecompiledLoop(const Chain& chain,
                                                const NativeKernels& native);

// Returns the plugin's precompiled loop for lanes of `type`, or null if it has
// none.
CardlessLoop PrecompiledLanes(const CardlessFormula& formula, Dtype type);

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_LOOP_H_
