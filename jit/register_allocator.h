#ifndef CARDLESS_JIT_REGISTER_ALLOCATOR_H_
#define CARDLESS_JIT_REGISTER_ALLOCATOR_H_

#include <vector>

#include "jit/schedule.h"

namespace cardless::jit {

// Where a value is for the whole of its life.
struct Location {
  bool spilled = false;
  int index = 0;  // Of a register, or of a stack slot if spilled.
};

struct Allocation {
  std::vector<Location> locations;  // One for each step.
  int registers_used = 0;           // They are the lowest.
  int stack_slots = 0;
};

// Linear scan. A step may get the register of an argument that dies in it.
Allocation AllocateRegisters(const Schedule& schedule, int registers);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_REGISTER_ALLOCATOR_H_
