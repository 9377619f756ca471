// The JIT's IR. A program is straight-line code that computes one element. A
// backend derives the loops around it from the layouts of its operands.

#ifndef CARDLESS_JIT_IR_PROGRAM_H_
#define CARDLESS_JIT_IR_PROGRAM_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/plugin/dtype.h"
#include "core/plugin/ir.h"

namespace cardless::jit {

// A value is identified by the index of the instruction that computes it.
using Value = int32_t;
inline constexpr Value kNoValue = -1;

struct Instruction {
  bool operator==(const Instruction&) const = default;
  template <typename H>
  friend H AbslHashValue(H h, const Instruction& i) {
    return H::combine(std::move(h), i.opcode, i.type, i.arguments, i.immediate);
  }

  CardlessOpcode opcode;
  Dtype type;
  std::array<Value, 3> arguments = {kNoValue, kNoValue, kNoValue};
  int64_t immediate = 0;
};

// Says how an operand's elements are laid out along a row.
enum class Pattern : uint8_t {
  kContiguous,
  kBroadcast,  // The whole row reads one element. A program never stores to it.
  kStrided,
  // The accumulators of a reduction down the columns. They are contiguous, and
  // every row uses the same memory, so they are loaded before the first row and
  // stored after the last.
  kCarried,
  // The accumulators of a reduction along each row. Column c uses accumulator c
  // % kCardlessRowLanes.
  kCycled,
  // One float for each row. The row is accumulated as with kCycled, but from
  // the identity. The accumulators are then combined by halves, and the result
  // with that float: by addition, or by kCardlessMax.
  kSummed,
  kMaximized,
};

// Returns whether the operand is the state, or accumulator, of a reduction.
constexpr bool IsState(Pattern pattern) { return pattern >= Pattern::kCarried; }
// Returns whether it is such a state, and the reduction runs along each row.
constexpr bool IsRowState(Pattern pattern) {
  return pattern >= Pattern::kCycled;
}
// Returns whether the row's accumulators end in one value.
constexpr bool IsFolded(Pattern pattern) { return pattern >= Pattern::kSummed; }

// What a program knows about an operand when it is compiled.
struct OperandLayout {
  bool operator==(const OperandLayout&) const = default;
  template <typename H>
  friend H AbslHashValue(H h, const OperandLayout& operand) {
    return H::combine(std::move(h), operand.dtype, operand.pattern);
  }

  Dtype dtype;
  Pattern pattern;
};

struct Program {
  bool operator==(const Program&) const = default;
  template <typename H>
  friend H AbslHashValue(H h, const Program& program) {
    return H::combine(std::move(h), program.operands, program.code);
  }

  std::vector<OperandLayout> operands;
  std::vector<Instruction> code;
};

// The address and strides of an operand when a program runs. Strides are in
// bytes.
struct Cursor {
  std::byte* data;
  int64_t stride;
  int64_t row_stride;
};

// A compiled program. It takes a cursor for each operand, and a block of at
// least one row and one column.
using LoopFunction = void(const Cursor* cursors, int64_t rows, int64_t columns);

// Builds valid programs. It checks types and shares common subexpressions. It
// also lowers bool, bf16 and some integer operations to simpler ones, so that a
// backend has fewer cases to handle.
class Builder {
 public:
  explicit Builder(std::vector<OperandLayout> operands);

  // Appends an instruction of any opcode except a load or a store.
  Value Emit(Instruction instruction);
  Value Emit(CardlessOpcode opcode, Dtype type, Value a, Value b = kNoValue,
             Value c = kNoValue) {
    return Emit({opcode, type, {a, b, c}});
  }
  Value Constant(Dtype type, int64_t bits) {
    return Emit({.opcode = kCardlessConstant, .type = type, .immediate = bits});
  }

  // Loads the operand's element, widened to its lane type.
  Value Load(int operand);
  // Casts `value` to the operand's dtype, and stores it.
  void Store(int operand, Value value);
  // Returns `value` as it would be after a store to `dtype` and a load.
  Value Cast(Value value, Dtype dtype);

  // Returns the program, or an error for the first invalid instruction.
  absl::StatusOr<Program> Build() &&;

 private:
  bool Exists(Value value) const;
  bool IsValid(const Instruction& instruction) const;
  Dtype TypeOf(Value value) const { return program_.code[value].type; }
  Value Append(const Instruction& instruction);
  Value Reject(const Instruction& instruction);
  Value Shift(CardlessOpcode opcode, Value value, int bits);
  Value WithConstant(CardlessOpcode opcode, Value value, int64_t bits);
  Value RoundToBFloat16(Value value);

  // The layouts as the caller gave them. In `program_`, bool and bf16 are
  // replaced by integers of the same width.
  std::vector<OperandLayout> operands_;
  Program program_;
  absl::flat_hash_map<Instruction, Value> known_;
  absl::Status status_;
};

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_IR_PROGRAM_H_
