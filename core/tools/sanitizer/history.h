#ifndef CARDLESS_CORE_TOOLS_SANITIZER_HISTORY_H_
#define CARDLESS_CORE_TOOLS_SANITIZER_HISTORY_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/tools/hazards.h"
#include "core/tools/sanitizer/order.h"
#include "sim/launch.h"

namespace cardless::tools::sanitizer {

struct IndexedLaunch;

struct Touch {
  Moment moment;
  Use use;
  sim::Operand view;
  size_t operand = 0;  // The index of the view among the launch's operands.
  // This is set if values choose the elements, so that the launch may touch
  // only a part of the view.
  std::shared_ptr<IndexedLaunch> indexed;
  // Whether the launch logs the elements that it touches, which may be none.
  bool is_logged = false;
};

// The touches of some memory that a later one may still race with.
class History {
 public:
  bool empty() const { return streams_.empty(); }

  void Add(const Touch& touch);

  // Gives a touch that `later` is sure to conflict with, among those that are
  // not in `clock`. That touch is forgotten, so that a missing wait is reported
  // once. `on_doubt` is given the touches for which a conflict depends on
  // indices.
  std::optional<Use> TakeConflict(
      const Touch& later, const sim::VectorClock& clock,
      absl::FunctionRef<void(const Touch&)> on_doubt = [](const Touch&) {});

  // Forgets the touches that are in `clock`. Returns whether there were any.
  bool Forget(const sim::VectorClock& clock);

  void ForEach(absl::FunctionRef<void(const Touch&)> visit) const;

 private:
  // The touches of each stream. None of the lists is empty.
  std::vector<std::vector<Touch>> streams_;
};

}  // namespace cardless::tools::sanitizer

#endif  // CARDLESS_CORE_TOOLS_SANITIZER_HISTORY_H_
