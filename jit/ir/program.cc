#include "jit/ir/program.h"

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"

namespace cardless::jit {
namespace {

// This limit bounds the stack space that spilled values can take.
constexpr int kMaxInstructions = 8192;

int ArgumentCount(CardlessOpcode opcode) {
  switch (opcode) {
    case kCardlessConstant:
    case kCardlessLoad:
      return 0;
    case kCardlessSqrt:
    case kCardlessRound:
    case kCardlessShiftLeft:
    case kCardlessShiftRight:
    case kCardlessBitcast:
    case kCardlessConvert:
    case kCardlessRoundToHalf:
    case kCardlessStore:
      return 1;
    case kCardlessFma:
    case kCardlessSelect:
      return 3;
    default:
      return 2;
  }
}

}  // namespace

Builder::Builder(std::vector<OperandLayout> operands)
    : operands_(std::move(operands)) {
  program_.operands = operands_;
  for (OperandLayout& operand : program_.operands) {
    if (operand.dtype == kCardlessBool) operand.dtype = kCardlessU8;
    if (operand.dtype == kCardlessBF16) operand.dtype = kCardlessI16;
  }
}

bool Builder::Exists(Value value) const {
  return value >= 0 && value < std::ssize(program_.code) &&
         program_.code[value].opcode != kCardlessStore;
}

bool Builder::IsValid(const Instruction& instruction) const {
  const auto& [opcode, type, arguments, immediate] = instruction;
  if (static_cast<unsigned>(opcode) >= kCardlessLoad ||
      static_cast<unsigned>(type) >= kDtypeCount || LaneType(type) != type) {
    return false;
  }
  const int count = ArgumentCount(opcode);
  bool alike = true;
  for (int i = 0; i < 3; ++i) {
    if (i < count ? !Exists(arguments[i]) : arguments[i] != kNoValue) {
      return false;
    }
    if (i < count) alike &= TypeOf(arguments[i]) == type;
  }
  const auto [a, b, c] = arguments;
  switch (opcode) {
    case kCardlessDiv:
    case kCardlessSqrt:
      return alike && IsFloat(type);
    case kCardlessRound:
      return alike && IsFloat(type) && immediate >= kCardlessToEven &&
             immediate <= kCardlessToZero;
    case kCardlessShiftLeft:
    case kCardlessShiftRight:
      return alike && immediate >= 0 && immediate / 8 < SizeOf(type);
    case kCardlessEqual:
    case kCardlessLess:
    case kCardlessLessEqual:
      return TypeOf(a) == TypeOf(b) && type == MaskType(TypeOf(a));
    case kCardlessSelect:
      return TypeOf(a) == MaskType(type) && TypeOf(b) == type &&
             TypeOf(c) == type;
    case kCardlessBitcast:
      return SizeOf(TypeOf(a)) == SizeOf(type);
    case kCardlessConvert:
      return true;
    case kCardlessCall:
      return alike && immediate != 0;
    case kCardlessRoundToHalf:
      return alike && type == kCardlessF32;
    default:
      return alike;
  }
}

Value Builder::Append(const Instruction& instruction) {
  const auto next = static_cast<Value>(program_.code.size());
  if (instruction.opcode != kCardlessStore) {
    const auto [known, is_new] = known_.try_emplace(instruction, next);
    if (!is_new) return known->second;
  }
  program_.code.push_back(instruction);
  return next;
}

// Records the error, and returns a dummy value so that the caller can continue.
Value Builder::Reject(const Instruction& instruction) {
  const auto [a, b, c] = instruction.arguments;
  status_.Update(absl::InvalidArgumentError(absl::StrFormat(
      "the formula's IR is invalid: opcode %d of dtype %d on values %d, %d, %d",
      instruction.opcode, instruction.type, a, b, c)));
  return Constant(kCardlessI32, 0);
}

Value Builder::Emit(Instruction instruction) {
  if (!IsValid(instruction)) return Reject(instruction);
  const Dtype type = instruction.type;
  const auto [a, b, c] = instruction.arguments;
  const bool on_integers = a != kNoValue && !IsFloat(TypeOf(a));
  switch (instruction.opcode) {
    case kCardlessBitcast:
    case kCardlessConvert:
      if (TypeOf(a) == type) return a;
      break;
    case kCardlessFma:
      if (!on_integers) break;
      return Emit(kCardlessAdd, type, Emit(kCardlessMul, type, a, b), c);
    case kCardlessMin:
      if (!on_integers) break;
      return Emit(kCardlessSelect, type, Emit(kCardlessLess, type, a, b), a, b);
    case kCardlessMax:
      if (!on_integers) break;
      return Emit(kCardlessSelect, type, Emit(kCardlessLess, type, b, a), a, b);
    case kCardlessLessEqual:
      if (!on_integers) break;
      return WithConstant(kCardlessXor, Emit(kCardlessLess, type, b, a), -1);
    default:
      break;
  }
  return Append(instruction);
}

Value Builder::Shift(CardlessOpcode opcode, Value value, int bits) {
  return Emit({opcode, TypeOf(value), {value, kNoValue, kNoValue}, bits});
}

Value Builder::WithConstant(CardlessOpcode opcode, Value value, int64_t bits) {
  return Emit(opcode, TypeOf(value), value, Constant(TypeOf(value), bits));
}

// Returns an I32 whose upper 16 bits are the bf16 that is nearest to `value`.
Value Builder::RoundToBFloat16(Value value) {
  value = Emit(kCardlessConvert, kCardlessF32, value);
  const Value word = Emit(kCardlessBitcast, kCardlessI32, value);
  const Value odd =
      WithConstant(kCardlessAnd, Shift(kCardlessShiftRight, word, 16), 1);
  const Value rounded = Emit(kCardlessAdd, kCardlessI32,
                             WithConstant(kCardlessAdd, word, 0x7fff), odd);
  const Value is_number = Emit(kCardlessEqual, kCardlessI32, value, value);
  return Emit(kCardlessSelect, kCardlessI32, is_number, rounded,
              Constant(kCardlessI32, BFloat16::kNan << 16));
}

Value Builder::Load(int operand) {
  const Value value =
      Append({.opcode = kCardlessLoad,
              .type = LaneType(program_.operands[operand].dtype),
              .immediate = operand});
  if (operands_[operand].dtype != kCardlessBF16) return value;
  return Emit(kCardlessBitcast, kCardlessF32,
              Shift(kCardlessShiftLeft, value, 16));
}

void Builder::Store(int operand, Value value) {
  const Dtype dtype = operands_[operand].dtype;
  // The store itself rounds to F16, and keeps the low bits of an integer.
  value = Cast(value, dtype == kCardlessBool ? dtype : LaneType(dtype));
  if (dtype == kCardlessBF16) {
    value = Shift(kCardlessShiftRight, RoundToBFloat16(value), 16);
  }
  Append({kCardlessStore, TypeOf(value), {value, kNoValue, kNoValue}, operand});
}

Value Builder::Cast(Value value, Dtype dtype) {
  if (dtype == kCardlessBool && Exists(value)) {
    const Dtype type = TypeOf(value);
    const Value is_zero =
        Emit(kCardlessEqual, MaskType(type), value, Constant(type, 0));
    return WithConstant(kCardlessAdd,
                        Emit(kCardlessConvert, kCardlessI32, is_zero), 1);
  }
  value = Emit(kCardlessConvert, LaneType(dtype), value);
  switch (dtype) {
    case kCardlessU8:
      return WithConstant(kCardlessAnd, value, 0xff);
    case kCardlessI8:
    case kCardlessI16: {
      const int64_t sign = int64_t{1} << (8 * SizeOf(dtype) - 1);
      const Value low = WithConstant(kCardlessAnd, value, 2 * sign - 1);
      return WithConstant(kCardlessSub, WithConstant(kCardlessXor, low, sign),
                          sign);
    }
    case kCardlessF16:
      return Emit(kCardlessRoundToHalf, kCardlessF32, value);
    case kCardlessBF16:
      return Emit(kCardlessBitcast, kCardlessF32,
                  WithConstant(kCardlessAnd, RoundToBFloat16(value), -0x10000));
    default:
      return value;
  }
}

absl::StatusOr<Program> Builder::Build() && {
  if (!status_.ok()) return status_;
  if (program_.code.size() > kMaxInstructions) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the formula has %d instructions; the JIT takes at most %d",
        program_.code.size(), kMaxInstructions));
  }
  return std::move(program_);
}

}  // namespace cardless::jit
