#ifndef CARDLESS_CORE_TOOLS_TRACE_TRACER_H_
#define CARDLESS_CORE_TOOLS_TRACE_TRACER_H_

#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "sim/chip.h"
#include "sim/executor.h"

namespace cardless::tools::trace {

// An executor around another. While an observer wants timings, it runs each
// launch unfused, and tells the observers its time and its estimate.
class Tracer : public sim::Executor {
 public:
  Tracer(const sim::Chip& chip, std::shared_ptr<sim::Executor> executor)
      : chip_(chip), executor_(std::move(executor)) {}

  absl::Status Run(sim::Backlog backlog, sim::ThreadPool& pool) override;

 private:
  const sim::Chip& chip_;
  const std::shared_ptr<sim::Executor> executor_;
};

}  // namespace cardless::tools::trace

#endif  // CARDLESS_CORE_TOOLS_TRACE_TRACER_H_
