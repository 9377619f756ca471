#include "jit/ir/printer.h"

#include <bit>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace cardless::jit {
namespace {

constexpr const char* kDtypes[] = {"bool", "u8",  "i8",   "i16", "i32",
                                   "i64",  "f16", "bf16", "f32", "f64"};
static_assert(std::size(kDtypes) == kDtypeCount);

constexpr const char* kOpcodes[] = {
    "constant", "add",           "sub",         "mul",
    "fma",      "min",           "max",         "div",
    "sqrt",     "round",         "and",         "or",
    "xor",      "shift_left",    "shift_right", "equal",
    "less",     "less_equal",    "select",      "bitcast",
    "convert",  "round_to_half", "call",        "load",
    "store"};
static_assert(std::size(kOpcodes) == kCardlessStore + 1);

constexpr const char* kPatterns[] = {"contiguous", "broadcast", "strided",
                                     "carried",    "cycled",    "summed",
                                     "maximized"};
constexpr const char* kRoundings[] = {"to_even", "down", "up", "to_zero"};

std::string Constant(Dtype type, int64_t bits) {
  const auto word = static_cast<int32_t>(bits);
  if (type == kCardlessF32)
    return absl::StrFormat("%.9g", std::bit_cast<float>(word));
  if (type == kCardlessF64)
    return absl::StrFormat("%.17g", std::bit_cast<double>(bits));
  return absl::StrCat(type == kCardlessI32 ? word : bits);
}

std::string Immediate(const Instruction& instruction) {
  switch (instruction.opcode) {
    case kCardlessConstant:
      return " " + Constant(instruction.type, instruction.immediate);
    case kCardlessRound:
      return absl::StrCat(" ", kRoundings[instruction.immediate]);
    case kCardlessShiftLeft:
    case kCardlessShiftRight:
      return absl::StrCat(" ", instruction.immediate);
    case kCardlessLoad:
    case kCardlessStore:
      return absl::StrCat(" @", instruction.immediate);
    default:
      return "";
  }
}

}  // namespace

std::string Print(const Program& program) {
  std::string text;
  for (size_t i = 0; const auto [dtype, pattern] : program.operands) {
    absl::StrAppend(&text, "@", i++, ": ", kDtypes[dtype], " ",
                    kPatterns[static_cast<int>(pattern)], "\n");
  }
  for (size_t i = 0; i < program.code.size(); ++i) {
    const Instruction& instruction = program.code[i];
    if (instruction.opcode != kCardlessStore)
      absl::StrAppend(&text, "%", i, " = ");
    absl::StrAppend(&text, kOpcodes[instruction.opcode], ".",
                    kDtypes[instruction.type]);
    for (const Value argument : instruction.arguments) {
      if (argument != kNoValue) absl::StrAppend(&text, " %", argument);
    }
    absl::StrAppend(&text, Immediate(instruction), "\n");
  }
  return text;
}

std::string Print(const GemmTile& tile) {
  return absl::StrFormat(
      "gemm.%s rows=%d columns=%d%s\n", kDtypes[tile.a], tile.rows,
      tile.columns,
      tile.b_in_place ? absl::StrCat(" unpacked=", kDtypes[tile.b]) : "");
}

std::string Print(const DotTile& tile) {
  return absl::StrFormat("dot.f32 rows=%d b=%s\n", tile.rows, kDtypes[tile.b]);
}

}  // namespace cardless::jit
