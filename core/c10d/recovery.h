// Calls are matched by their order alone. If ranks resume at different points
// of the program after a disagreement, calls of different steps can therefore
// look alike. So each rank also tells the others how it has resumed.

#ifndef CARDLESS_CORE_C10D_RECOVERY_H_
#define CARDLESS_CORE_C10D_RECOVERY_H_

#include <cstdint>
#include <optional>
#include <utility>

namespace cardless::collectives {

// How a call relates to the last disagreement. It is equal on ranks that are in
// step.
struct Resumption {
  bool operator==(const Resumption&) const = default;

  // The program made the call after it had caught the error. Ranks differ in
  // this if they abandoned different numbers of calls.
  bool has_caught = false;
  // The call directly follows the failed one, from the same Python call stack.
  // Ranks differ in this if one made an extra call, and another is now an
  // iteration ahead. A single line would not tell, since it may be in a helper.
  bool repeats_call = false;
};

// The last disagreement in one sequence of calls. The calls run one at a time,
// so it needs no lock. `raised` is always a value of aten::LateErrorCount(),
// and `stack` one of tools::CurrentStackHash().
class Recovery {
 public:
  void NoteDisagreement(uint64_t stack, int64_t raised) {
    failed_stack_ = stack;
    raised_before_ = raised;
  }

  // Call it once for each call, with the count from when the program made it.
  Resumption Resume(uint64_t stack, int64_t raised) {
    return {.has_caught = raised > raised_before_,
            .repeats_call = std::exchange(failed_stack_, {}) == stack};
  }

 private:
  std::optional<uint64_t> failed_stack_;
  int64_t raised_before_ = -1;
};

}  // namespace cardless::collectives

#endif  // CARDLESS_CORE_C10D_RECOVERY_H_
