#ifndef CARDLESS_JIT_SCHEDULE_H_
#define CARDLESS_JIT_SCHEDULE_H_

#include <vector>

#include "jit/program.h"

namespace cardless::jit {

bool HasOperand(const Program& program, Pattern pattern);

// A program arranged around its innermost loop, without dead code: the steps
// before `loop_begin` run once before it, and those from `loop_end` once after.
// With a carried operand, that loop runs down the rows; otherwise along the
// columns. States stay in registers all the way.
struct Schedule {
  struct Step {
    Instruction instruction;  // Its arguments are indices of steps.
    int vector;               // Which of the unrolled vectors it works on.
  };
  // At the end of each iteration, `state` takes the value of `next`.
  struct Carry {
    Value state;
    Value next;
  };

  std::vector<Step> steps;
  int loop_begin = 0;
  int loop_end = 0;
  std::vector<Carry> carries;
};

// One iteration covers `vectors` adjacent vectors of columns: 1, or an even
// number.
Schedule MakeSchedule(const Program& program, int vectors);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_SCHEDULE_H_
