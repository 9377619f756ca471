// Runs the programs of one launch, and reports what they do wrong.

#ifndef CARDLESS_CORE_TRITON_GRID_H_
#define CARDLESS_CORE_TRITON_GRID_H_

#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "core/triton/call.h"
#include "core/triton/description.h"
#include "core/triton/schedule.h"
#include "sim/launch.h"

namespace cardless::triton {

// A kernel that has been lowered for one compile mode.
struct Executable {
  Executable(std::shared_ptr<const Description> description, Schedule schedule,
             bool is_generated)
      : description(std::move(description)),
        schedule(std::move(schedule)),
        is_generated(is_generated),
        has_noted_stray(this->description->lines.size()) {}

  const std::shared_ptr<const Description> description;
  const Schedule schedule;
  const bool is_generated;
  // For each location, whether a harmless stray read has been reported there.
  mutable std::vector<std::atomic<bool>> has_noted_stray;
};

std::shared_ptr<const sim::Kernel> MakeGridKernel(
    std::shared_ptr<const Executable> executable, Call call);

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_GRID_H_
