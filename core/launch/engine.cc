#include "core/launch/engine.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "core/launch/fusion/row_passes.h"
#include "core/launch/fusion/window.h"
#include "core/launch/index_space.h"
#include "sim/thread_pool.h"

namespace cardless::launch {

absl::Status Engine::Run(sim::Backlog backlog, sim::ThreadPool& pool) {
  const sim::Launch& first = backlog.launches.front();
  const auto is_large = [](const sim::Operand& operand) {
    return Product(operand.sizes) >= kLeastFusedElements;
  };
  if (backlog.launches.size() > 1 && fuses_ &&
      std::ranges::any_of(first.operands, is_large)) {
    for (sim::Launch* prerequisite :
         Fuse({jit_, precompiled_}, backlog, /*is_next=*/true, counts_)) {
      ABSL_RETURN_IF_ERROR(prerequisite->kernel->Run(*prerequisite, pool));
      Vacate(*prerequisite);
    }
    if (RunRowPasses(backlog, pool)) return absl::OkStatus();
  }
  return first.kernel->Run(first, pool);
}

bool Engine::RunRowPasses(sim::Backlog backlog, sim::ThreadPool& pool) {
  constexpr size_t kLookAhead = 64;
  const sim::Launch& first = backlog.launches.front();
  std::optional<RowPasses> passes = RowPasses::Begin(first);
  if (!passes) return false;

  Window window(backlog, kLookAhead);
  size_t end = 1;
  for (; window.Reaches(end); ++end) {
    const sim::Launch& next = window[end];
    if (next.kernel == nullptr) continue;
    Fuse({jit_, precompiled_}, {backlog.launches.subspan(end), backlog.frees},
         /*is_next=*/false, counts_);
    if (!passes->Add(next)) break;
  }
  if (passes->launches().size() == 1) return false;

  passes->Run(pool);
  counts_.launches += std::ssize(passes->launches()) - 1;
  for (sim::Launch& launch : backlog.launches.first(end)) Vacate(launch);
  return true;
}

}  // namespace cardless::launch
