// Orders a program's instructions around its innermost loop.

#ifndef CARDLESS_JIT_IR_SCHEDULE_H_
#define CARDLESS_JIT_IR_SCHEDULE_H_

#include <vector>

#include "jit/ir/program.h"

namespace cardless::jit {

bool HasOperand(const Program& program, Pattern pattern);

// A program without dead code, arranged around its innermost loop. The steps
// before `loop_begin` run once before the loop, and those from `loop_end` on
// run once after it. If the program has a kCarried operand, the loop runs down
// the rows; otherwise it runs along a row. Accumulators are not stored within
// the loop.
struct Schedule {
  struct Step {
    Instruction instruction;  // Its arguments are indices of steps.
    int vector;  // Which of the unrolled vectors the step works on.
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

// Unrolls the loop so that one iteration covers `vectors` adjacent vectors of
// columns. `vectors` is 1 or even.
Schedule MakeSchedule(const Program& program, int vectors);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_IR_SCHEDULE_H_
