#include "jit/ir/schedule.h"

#include <algorithm>
#include <cstdint>
#include <vector>

namespace cardless::jit {
namespace {

enum class Place : uint8_t {
  kDead,
  kInvariant,  // It runs before the loop, once for all vectors.
  kState,      // It runs before the loop, once for each vector.
  kBody,
};

std::vector<Place> PlaceInstructions(const Program& program) {
  const auto count = static_cast<Value>(program.code.size());
  std::vector<Place> places(count, Place::kDead);
  for (Value i = count - 1; i >= 0; --i) {
    if (program.code[i].opcode == kCardlessStore) places[i] = Place::kBody;
    if (places[i] == Place::kDead) continue;
    for (const Value argument : program.code[i].arguments) {
      if (argument != kNoValue) places[argument] = Place::kBody;
    }
  }

  const bool runs_down = HasOperand(program, Pattern::kCarried);
  const auto is_invariant = [&](Value value) {
    return value == kNoValue || places[value] == Place::kInvariant;
  };
  for (Value i = 0; i < count; ++i) {
    const Instruction& instruction = program.code[i];
    if (places[i] == Place::kDead || instruction.opcode == kCardlessStore) {
      continue;
    }
    if (instruction.opcode == kCardlessLoad) {
      const Pattern pattern = program.operands[instruction.immediate].pattern;
      if (IsState(pattern)) places[i] = Place::kState;
      if (pattern == Pattern::kBroadcast && !runs_down) {
        places[i] = Place::kInvariant;
      }
    } else if (std::ranges::all_of(instruction.arguments, is_invariant)) {
      places[i] = Place::kInvariant;
    }
  }
  return places;
}

}  // namespace

bool HasOperand(const Program& program, Pattern pattern) {
  return std::ranges::count(program.operands, pattern,
                            &OperandLayout::pattern) > 0;
}

Schedule MakeSchedule(const Program& program, int vectors) {
  const std::vector<Place> places = PlaceInstructions(program);
  const auto count = static_cast<Value>(program.code.size());
  Schedule schedule;
  const auto append = [&](const Instruction& instruction, int vector) {
    schedule.steps.push_back({instruction, vector});
    return static_cast<Value>(schedule.steps.size()) - 1;
  };
  // steps[vector][value] is the step that computes that value of the program.
  std::vector<std::vector<Value>> steps(vectors, std::vector<Value>(count));
  const auto renamed = [&](Value value, int vector) {
    Instruction instruction = program.code[value];
    for (Value& argument : instruction.arguments) {
      if (argument != kNoValue) argument = steps[vector][argument];
    }
    return instruction;
  };

  // states[vector][operand] is the step that loads that accumulator.
  std::vector<std::vector<Value>> states(
      vectors, std::vector<Value>(program.operands.size(), kNoValue));
  for (Value i = 0; i < count; ++i) {
    for (int vector = 0; vector < vectors; ++vector) {
      if (places[i] == Place::kState) {
        steps[vector][i] = states[vector][program.code[i].immediate] =
            append(program.code[i], vector);
      } else if (places[i] == Place::kInvariant) {
        steps[vector][i] = vector == 0 ? append(renamed(i, 0), 0) : steps[0][i];
      }
    }
  }

  schedule.loop_begin = static_cast<int>(schedule.steps.size());
  std::vector<Schedule::Step> final_stores;
  // The instructions of two vectors are interleaved, because a CPU does not
  // look far enough ahead to overlap two long formulas by itself. More than two
  // would run out of registers.
  const int interleaved = std::min(vectors, 2);
  for (int first = 0; first < vectors; first += interleaved) {
    for (Value at = 0; at < count * interleaved; ++at) {
      const Value i = at / interleaved;
      const int vector = first + at % interleaved;
      if (places[i] != Place::kBody) continue;
      Instruction instruction = renamed(i, vector);
      if (instruction.opcode != kCardlessStore ||
          states[vector][instruction.immediate] == kNoValue) {
        steps[vector][i] = append(instruction, vector);
        continue;
      }
      Value& stored = instruction.arguments[0];
      if (stored < schedule.loop_begin) {
        // The value may be another accumulator, which its own carry could
        // overwrite first, so it is copied.
        stored =
            append({kCardlessBitcast, instruction.type, instruction.arguments},
                   vector);
      }
      schedule.carries.push_back(
          {states[vector][instruction.immediate], stored});
      stored = schedule.carries.back().state;
      final_stores.push_back({instruction, vector});
    }
  }
  schedule.loop_end = static_cast<int>(schedule.steps.size());
  schedule.steps.insert(schedule.steps.end(), final_stores.begin(),
                        final_stores.end());
  return schedule;
}

}  // namespace cardless::jit
