#ifndef CARDLESS_CORE_SANITIZER_HISTORY_H_
#define CARDLESS_CORE_SANITIZER_HISTORY_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/sanitizer/hazards.h"
#include "core/sanitizer/order.h"
#include "sim/launch.h"

namespace cardless::sanitizer {

struct IndexedLaunch;

struct Touch {
  Moment moment;
  Use use;
  sim::Operand view;
  size_t operand = 0;  // Its place among the launch's operands.
  // Set if values choose the elements, so that it may touch only a part of the
  // view.
  std::shared_ptr<IndexedLaunch> indexed;
};

// The touches of some memory that a later one may still race with.
class History {
 public:
  bool empty() const { return streams_.empty(); }

  void Add(const Touch& touch);

  // A touch that `later` is sure to conflict with, among those that are not in
  // `clock`. It is forgotten, so that a missing wait is reported once.
  // `on_doubt` is given those for which it depends on indices.
  std::optional<Use> TakeConflict(
      const Touch& later, const sim::VectorClock& clock,
      absl::FunctionRef<void(const Touch&)> on_doubt = [](const Touch&) {});

  // Forgets those that are in `clock`. Returns whether there were any.
  bool Forget(const sim::VectorClock& clock);

  void ForEach(absl::FunctionRef<void(const Touch&)> visit) const;

 private:
  // None is empty.
  std::vector<std::vector<Touch>> streams_;
};

}  // namespace cardless::sanitizer

#endif  // CARDLESS_CORE_SANITIZER_HISTORY_H_
