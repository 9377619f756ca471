#include "jit/ir/interpreter.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <vector>

#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"

namespace cardless::jit {
namespace {

// Holds one lane of any type in its low bytes.
using Word = uint64_t;

constexpr DtypeSet kLaneTypes = 1 << kCardlessI32 | 1 << kCardlessI64 |
                                1 << kCardlessF32 | 1 << kCardlessF64;

template <typename T>
T Read(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

Word ToWord(auto value) {
  Word word = 0;
  std::memcpy(&word, &value, sizeof value);
  return word;
}

template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    constexpr To kLowest = std::numeric_limits<To>::min();
    if (!(std::abs(value) < -static_cast<From>(kLowest))) return kLowest;
  }
  return static_cast<To>(value);
}

template <typename T>
T Round(T value, int64_t rounding) {
  if (rounding == kCardlessDown) return std::floor(value);
  if (rounding == kCardlessUp) return std::ceil(value);
  return rounding == kCardlessToZero ? std::trunc(value)
                                     : std::nearbyint(value);
}

// Computes an instruction whose first argument has type T. If the result is
// narrower than a Word, the upper bits are unspecified.
template <typename T>
Word Compute(const Instruction& instruction, std::array<Word, 3> words) {
  const auto [i, j, k] = words;
  const T a = Read<T>(&i);
  const T b = Read<T>(&j);
  const T c = Read<T>(&k);
  constexpr bool kIsFloat = std::is_floating_point_v<T>;
  switch (instruction.opcode) {
    case kCardlessAdd:
      return kIsFloat ? ToWord(a + b) : i + j;
    case kCardlessSub:
      return kIsFloat ? ToWord(a - b) : i - j;
    case kCardlessMul:
      return kIsFloat ? ToWord(a * b) : i * j;
    case kCardlessFma:
      return ToWord(std::fma(a, b, c));
    case kCardlessMin:
      return a < b ? i : j;
    case kCardlessMax:
      return a > b ? i : j;
    case kCardlessDiv:
      return ToWord(a / b);
    case kCardlessSqrt:
      return ToWord(std::sqrt(a));
    case kCardlessRound:
      return ToWord(Round<decltype(std::sqrt(a))>(a, instruction.immediate));
    case kCardlessAnd:
      return i & j;
    case kCardlessOr:
      return i | j;
    case kCardlessXor:
      return i ^ j;
    case kCardlessShiftLeft:
      return i << instruction.immediate;
    case kCardlessShiftRight:
      return i >> instruction.immediate;
    case kCardlessEqual:
      return a == b ? ~Word{0} : 0;
    case kCardlessLess:
      return a < b ? ~Word{0} : 0;
    case kCardlessLessEqual:
      return a <= b ? ~Word{0} : 0;
    case kCardlessSelect:
      return i != 0 ? j : k;
    case kCardlessRoundToHalf:
      return ToWord(static_cast<float>(Half(static_cast<float>(a))));
    case kCardlessCall: {
      alignas(kCardlessVectorBytes)
          T lanes[2][kCardlessVectorBytes / sizeof(T)] = {{a}, {b}};
      std::bit_cast<CardlessLaneFunction>(instruction.immediate)(lanes[0],
                                                                 lanes[1], 1);
      return ToWord(lanes[0][0]);
    }
    case kCardlessConvert: {
      Word result = 0;
      VisitDtype<kLaneTypes>(instruction.type, [&]<typename To>() {
        result = ToWord(Convert<To>(a));
      });
      return result;
    }
    default:  // Only a bitcast is left.
      return i;
  }
}

void InterpretElement(const Program& program, const Cursor* cursors,
                      int64_t row, int64_t column, std::vector<Word>& values) {
  values.clear();
  for (const Instruction& instruction : program.code) {
    std::array<Word, 3> words = {};
    for (size_t i = 0; i < words.size(); ++i) {
      const Value argument = instruction.arguments[i];
      if (argument != kNoValue) words[i] = values[argument];
    }

    // The immediate is already the result of a constant.
    Word result = instruction.immediate;
    if (instruction.opcode >= kCardlessLoad) {
      const auto [data, stride, row_stride] = cursors[instruction.immediate];
      const auto [dtype, pattern] = program.operands[instruction.immediate];
      // A folded state takes the columns in order, so a sum may round
      // differently than in a backend.
      const int64_t index = IsFolded(pattern)     ? 0
                            : IsRowState(pattern) ? column % kCardlessRowLanes
                                                  : column;
      std::byte* element = data + row * row_stride + index * stride;
      VisitDtype(dtype, [&]<typename T>() {
        if (instruction.opcode == kCardlessLoad) {
          result = ToWord(CastElement<LaneOf<T>>(Read<T>(element)));
        } else {
          const T stored = CastElement<T>(Read<LaneOf<T>>(words.data()));
          std::memcpy(element, &stored, sizeof stored);
        }
      });
    } else if (instruction.opcode != kCardlessConstant) {
      VisitDtype<kLaneTypes>(
          program.code[instruction.arguments[0]].type,
          [&]<typename T>() { result = Compute<T>(instruction, words); });
    }
    values.push_back(SizeOf(instruction.type) == 4 ? result & 0xffffffff
                                                   : result);
  }
}

}  // namespace

void Interpret(const Program& program, const Cursor* cursors, int64_t rows,
               int64_t columns) {
  std::vector<Word> values;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      InterpretElement(program, cursors, row, column, values);
    }
  }
}

}  // namespace cardless::jit
