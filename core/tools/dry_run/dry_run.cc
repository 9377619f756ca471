#include "core/tools/dry_run/dry_run.h"

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "core/launch/footprint.h"
#include "core/launch/views.h"
#include "core/plugin/abi.h"
#include "core/tools/hazards.h"
#include "core/tools/trace/roofline.h"
#include "sim/allocator.h"

namespace cardless::tools {
namespace {

using launch::IsWritten;

struct Placeholder final : sim::Kernel {
  absl::Status Run(const sim::Launch& launch, sim::ThreadPool&) const override {
    for (const size_t i : zeroed) {
      const sim::Operand& operand = launch.operands[i];
      launch::ForEachRun(operand, [&](int64_t offset, int64_t bytes) {
        std::memset(operand.data + offset, 0, bytes);
      });
    }
    return absl::OkStatus();
  }

  // Which elements the real kernel would touch is unknown, and the sanitizer
  // cannot find out by repeating this one.
  bool is_repeatable() const override { return !replaces_indexing; }
  bool follows_indices() const override { return replaces_indexing; }

  std::vector<size_t> zeroed;
  bool replaces_indexing = false;
};

// A loop such as transformers' `generate` ends when "the length is reached or
// the last token is seen". A dry run knows only the first, so it has to compute
// that "or" with False for the second.
bool IsEitherOr(const sim::Launch& launch) {
  return launch.kind == sim::OpKind::kLogicalOr &&
         launch.operands.back().dtype == kCardlessBool;
}

}  // namespace

void DryRun::OnLaunch(sim::Launch& launch) {
  if (Screen(launch)) {
    Report({.kind = Hazard::kPlaceholder, .later = {launch.op, CurrentSite()}});
  }
}

void DryRun::OnAllocate(const sim::Block& block, int64_t bytes) {
  const sim::MutexLock lock(mutex_);
  states_[block.id()] = {bytes, bytes <= small_bytes_};
}

void DryRun::OnFree(const sim::Block& block) {
  const sim::MutexLock lock(mutex_);
  states_.erase(block.id());
}

bool DryRun::IsComputed(sim::AllocationId allocation) {
  const sim::MutexLock lock(mutex_);
  return StateOf({.allocation = allocation}).is_computed;
}

DryRun::State DryRun::StateOf(const sim::Operand& operand) const {
  const auto found = states_.find(operand.allocation);
  return found != states_.end() ? found->second : State();
}

bool DryRun::Screen(sim::Launch& launch) {
  const sim::MutexLock lock(mutex_);
  const bool had_placeholder =
      dynamic_cast<const Placeholder*>(launch.kernel.get()) != nullptr;
  bool can_run = launch.kernel != nullptr && !had_placeholder &&
                 !launch.has_hidden_effects;
  int known = 0;
  int unknown = 0;
  for (const sim::Operand& operand : launch.operands) {
    const State state = StateOf(operand);
    can_run &= state.bytes <= small_bytes_;
    if (operand.access != sim::Access::kWrite)
      ++(state.is_computed ? known : unknown);
  }
  const bool is_download = trace::IsTransfer(launch) &&
                           launch.operands[0].allocation == sim::kHostMemory;
  const bool takes_placeholder =
      unknown > 0 &&
      (is_download || (can_run && known > 0 && IsEitherOr(launch)));
  const bool computes = can_run && (unknown == 0 || takes_placeholder);

  auto placeholder = computes ? nullptr : std::make_shared<Placeholder>();
  for (size_t i = 0; i < launch.operands.size(); ++i) {
    const sim::Operand& operand = launch.operands[i];
    if (!IsWritten(operand) || StateOf(operand).bytes > small_bytes_) continue;
    if (!computes) placeholder->zeroed.push_back(i);
    if (operand.allocation == sim::kHostMemory) continue;
    State& state = states_[operand.allocation];
    state.is_computed =
        computes && (state.is_computed ||
                     (launch::Footprint(operand).bytes() >= state.bytes &&
                      launch::IsSolid(operand)));
  }
  // A graph's launch is screened again at each replay, when its large tensors
  // may have been freed.
  if (!computes && !had_placeholder &&
      (launch.kernel == nullptr || launch.kernel->is_repeatable())) {
    placeholder->replaces_indexing =
        launch.kernel != nullptr && launch.kernel->follows_indices();
    launch.kernel = std::move(placeholder);
  }
  return takes_placeholder;
}

}  // namespace cardless::tools
