#include "jit/ir/register_allocator.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace cardless::jit {
namespace {

// Returns, for each step, the last step that needs its value.
std::vector<int> LastUses(const Schedule& schedule) {
  std::vector<int> last_uses(schedule.steps.size());
  for (int step = 0; step < std::ssize(schedule.steps); ++step) {
    last_uses[step] = step;
    for (const Value value : schedule.steps[step].instruction.arguments) {
      if (value == kNoValue) continue;
      // A value from before the loop is needed again by the next iteration, so
      // it lives until the loop ends.
      const bool enters_loop =
          value < schedule.loop_begin && step >= schedule.loop_begin;
      last_uses[value] = enters_loop ? std::max(step, schedule.loop_end) : step;
    }
  }
  for (const auto [state, next] : schedule.carries) {
    last_uses[next] = schedule.loop_end;
  }
  return last_uses;
}

}  // namespace

Allocation AllocateRegisters(const Schedule& schedule, int registers) {
  const std::vector<int> last_uses = LastUses(schedule);
  // The value that lives longest is spilled first. That tends to be a constant,
  // which never has to be stored again. An accumulator is spilled last, because
  // that would slow every iteration.
  const auto spill_rank = [&](Value value) {
    const bool is_state = std::ranges::count(schedule.carries, value,
                                             &Schedule::Carry::state) > 0;
    return is_state ? -1 : last_uses[value];
  };

  Allocation allocation;
  allocation.locations.resize(schedule.steps.size());
  std::vector<Value> occupants(registers, kNoValue);
  for (Value step = 0; step < std::ssize(schedule.steps); ++step) {
    if (schedule.steps[step].instruction.opcode == kCardlessStore) continue;
    auto chosen = std::ranges::find_if(occupants, [&](Value occupant) {
      return occupant == kNoValue || last_uses[occupant] <= step;
    });
    if (chosen == occupants.end()) {
      chosen = std::ranges::max_element(occupants, {}, spill_rank);
      const Value spilled =
          spill_rank(*chosen) > spill_rank(step) ? *chosen : step;
      allocation.locations[spilled] = {true, allocation.stack_slots++};
      if (spilled == step) continue;
    }
    *chosen = step;
    allocation.locations[step] = {false,
                                  static_cast<int>(chosen - occupants.begin())};
  }
  allocation.registers_used = static_cast<int>(
      std::ranges::find(occupants, kNoValue) - occupants.begin());
  return allocation;
}

}  // namespace cardless::jit
