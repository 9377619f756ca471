// Calls are matched by their order alone. If ranks resume at different points
// of the program after a disagreement, calls of different steps can therefore
// look alike. So each rank also tells the others how it has resumed.

#ifndef CARDLESS_CORE_C10D_RECOVERY_H_
#define CARDLESS_CORE_C10D_RECOVERY_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "sim/launch.h"

namespace cardless::collectives {

// How a call relates to the last disagreement. It is equal on ranks that are in
// step.
struct Resumption {
  bool operator==(const Resumption&) const = default;

  // The program made the call after it had caught the error. Ranks differ in
  // this if they abandoned different numbers of calls.
  bool has_caught = false;
  // The call directly follows the failed one, from the same line. Ranks differ
  // in this if one made an extra call, and another is now an iteration ahead.
  bool repeats_line = false;
};

// The last disagreement in one sequence of calls. The calls run one at a time,
// so it needs no lock. `raised` is always a value of aten::LateErrorCount().
class Recovery {
 public:
  void NoteDisagreement(sim::Site site, int64_t raised) {
    failed_site_ = site;
    raised_before_ = raised;
  }

  // Call it once for each call, with the count from when the program made it.
  Resumption Resume(sim::Site site, int64_t raised) {
    return {.has_caught = raised > raised_before_,
            .repeats_line = std::exchange(failed_site_, {}) == site};
  }

 private:
  std::optional<sim::Site> failed_site_;
  int64_t raised_before_ = -1;
};

}  // namespace cardless::collectives

#endif  // CARDLESS_CORE_C10D_RECOVERY_H_
