// Assigns vector registers and stack slots to the values of a schedule.

#ifndef CARDLESS_JIT_IR_REGISTER_ALLOCATOR_H_
#define CARDLESS_JIT_IR_REGISTER_ALLOCATOR_H_

#include <vector>

#include "jit/ir/schedule.h"

namespace cardless::jit {

// A value stays in one location for its whole lifetime.
struct Location {
  bool spilled = false;
  int index = 0;  // A register, or a stack slot if `spilled` is set.
};

struct Allocation {
  std::vector<Location> locations;  // There is one for each step.
  int registers_used = 0;           // Registers are used from 0 upwards.
  int stack_slots = 0;
};

// Allocates by linear scan. A step may be given the register of an argument
// whose last use it is.
Allocation AllocateRegisters(const Schedule& schedule, int registers);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_IR_REGISTER_ALLOCATOR_H_
