#include "core/tools/sanitizer/sanitizer.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/inlined_vector.h"
#include "core/launch/copy.h"
#include "core/launch/footprint.h"
#include "core/launch/views.h"
#include "core/tools/hazards.h"
#include "core/tools/sanitizer/indexed.h"
#include "core/tools/sanitizer/unwritten.h"
#include "sim/bytes.h"
#include "sim/pages.h"

namespace cardless::tools::sanitizer {
namespace {

using launch::Footprint;
using launch::IsWritten;

bool IsCopy(const sim::Launch& launch) {
  return dynamic_cast<const launch::CopyKernel*>(launch.kernel.get()) !=
         nullptr;
}

// An operand that names no allocation may still be a device's memory: an alias
// that was made from a pointer, or another process's tensor.
bool IsDownload(const sim::Launch& launch) {
  if (!IsCopy(launch)) return false;
  const sim::Operand& target = launch.operands[0];
  return target.allocation == sim::kHostMemory &&
         sim::PagesAt(target.data) == nullptr;
}

// Settling a possible race runs kernels over the whole of a table, so a block
// has a budget for that.
constexpr int64_t kMostBytesSettled = 256 * sim::kMiB;
constexpr int64_t kLeastBytesSettled = 64 * sim::kKiB;

}  // namespace

Sanitizer::Region* Sanitizer::RegionAt(const void* address) {
  const auto found = regions_.lower_bound(address);
  if (found == regions_.end()) return nullptr;
  Region& region = found->second;
  return address < region.data + region.size ? &region : nullptr;
}

Sanitizer::Regions Sanitizer::RegionsIn(Footprint range) {
  Regions found;
  if (range.bytes() == 0) return found;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is only compared.
  const auto* last = reinterpret_cast<const void*>(range.end - 1);
  for (auto next = regions_.lower_bound(last); next != regions_.end(); ++next) {
    Region& region = next->second;
    if (reinterpret_cast<intptr_t>(region.data) + region.size <= range.begin)
      break;
    found.push_back(&region);
  }
  return found;
}

bool Sanitizer::Region::Owns(const sim::Operand& operand) const {
  // An alias that was made from a pointer names no allocation.
  return (operand.allocation == allocation ||
          operand.allocation == sim::kHostMemory) &&
         operand.data >= data &&
         operand.data + Footprint(operand).bytes() <= data + size;
}

sim::Operands Sanitizer::HiddenOperands(const sim::Launch& launch) const {
  sim::Operands operands;
  if (!launch.has_hidden_effects || launch.log == nullptr) return operands;
  for (const auto& [address, region] : regions_) {
    if (!region.is_shared || region.is_pinned) continue;
    operands.push_back({.access = sim::Access::kReadWrite,
                        .element_bytes = 1,
                        .allocation = region.allocation,
                        .data = const_cast<std::byte*>(region.data),
                        .sizes = {region.size},
                        .strides = {1}});
  }
  return operands;
}

void Sanitizer::OnLaunch(sim::Launch& launch) { launch.site = CurrentSite(); }

void Sanitizer::OnQueue(const sim::Stream& stream, sim::Launch& launch) {
  const std::scoped_lock lock(mutex_);
  const Moment moment = order_.Append(stream, launch);
  const sim::VectorClock& clock = order_.Of(stream);
  if (launch.awaits != nullptr && launch.op.starts_with("c10d::"))
    pinned_.OnCollective(launch.awaits);
  // Two launches that conflict in several ways are one bug.
  absl::InlinedVector<sim::Site, 2> blamed;
  const auto report = [&](const Hazard& hazard) {
    if (absl::c_linear_search(blamed, hazard.earlier.site)) return;
    blamed.push_back(hazard.earlier.site);
    Report(hazard);
  };
  Regions owners;
  absl::InlinedVector<Touch, 1> pinned;
  std::shared_ptr<IndexedLaunch> indexed;
  std::vector<PossibleRace> possible_races;
  if (launch.computes_addresses)
    launch.log = std::make_shared<sim::AccessLog>();
  const auto add = [&](const sim::Operand& operand) {
    Region*& region = owners.emplace_back(nullptr);
    Touch touch = {.moment = moment,
                   .use = Use::By(launch, IsWritten(operand)),
                   .view = operand,
                   .operand = owners.size() - 1,
                   .is_logged = launch.log != nullptr};
    if (IsIndexed(launch, operand)) {
      if (indexed == nullptr) indexed = NewIndexedLaunch(launch);
      touch.indexed = indexed;
    }
    // A graph's records outlive the tensors that were freed during or after
    // its capture. Their memory may since have been cut into other blocks.
    for (Region* touched : RegionsIn(Footprint(operand))) {
      History& history = touched->history;
      history.Forget(order_.host());
      const auto on_doubt = [&](const Touch& earlier) {
        touched->bytes_settled +=
            std::max(Footprint(earlier.view).bytes(), kLeastBytesSettled);
        if (touched->bytes_settled <= kMostBytesSettled)
          possible_races.push_back({earlier, touch});
      };
      if (const auto use = history.TakeConflict(touch, clock, on_doubt))
        report({Hazard::kRace, *use, touch.use});
      history.Add(touch);
      if (touched->Owns(operand)) {
        region = touched;
      } else if (touch.use.writes) {
        touched->shadow = nullptr;
      }
    }
    if (region == nullptr) return;
    if (touch.use.writes) {
      const auto on_doubt = [&](const Touch& earlier) {
        if (earlier.is_logged || touch.is_logged)
          possible_races.push_back({earlier, touch, Hazard::kReuse});
      };
      if (const auto use = orphans_.TakeConflict(touch, clock, on_doubt))
        report({Hazard::kReuse, *use, touch.use});
    }
    if (region->is_pinned) pinned.push_back(touch);
  };
  std::ranges::for_each(launch.operands, add);
  std::ranges::for_each(HiddenOperands(launch), add);
  owners.resize(launch.operands.size());
  const bool is_copy = !pinned.empty() && IsCopy(launch);
  Follow(launch, owners);
  if (indexed != nullptr || !possible_races.empty())
    SettleWhenRun(launch, std::move(indexed), std::move(possible_races));
  for (const Touch& touch : pinned) pinned_.OnLaunch(launch, touch, is_copy);
}

// Has the launch track unwritten values if it may read any. Most launches need
// no tracking, and so can still be fused.
void Sanitizer::Follow(sim::Launch& launch, std::span<Region* const> regions) {
  bool may_read_unknown = false;
  for (size_t i = 0; i < regions.size(); ++i) {
    const sim::Operand& operand = launch.operands[i];
    if (regions[i] == nullptr) continue;
    std::shared_ptr<Shadow>& shadow = regions[i]->shadow;
    if (shadow.use_count() == 1 && shadow->all_known()) shadow = nullptr;
    may_read_unknown |=
        shadow != nullptr && operand.access != sim::Access::kWrite;
  }

  Shadows shadows;
  for (size_t i = 0; i < regions.size(); ++i) {
    const sim::Operand& operand = launch.operands[i];
    Region* region = regions[i];
    if (region == nullptr || !region->may_have_shadow()) continue;
    if (region->shadow == nullptr) {
      if (!may_read_unknown || !IsWritten(operand)) continue;
      region->shadow =
          std::make_shared<Shadow>(region->data, region->size, nullptr);
    } else if (!may_read_unknown &&
               Footprint(operand).bytes() == region->size &&
               launch::IsSolid(operand)) {
      region->shadow = nullptr;
      continue;
    }
    shadows.resize(regions.size());
    shadows[i] = region->shadow;
  }
  if (!shadows.empty())
    FollowUnwritten(launch, std::move(shadows), IsDownload(launch));
}

void Sanitizer::OnAllocate(const sim::Block& block, int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  regions_[block.data()] = {block.data(), bytes, block.id()};
}

void Sanitizer::MarkUnwritten(const void* data) {
  auto origin = std::make_shared<Origin>(Origin{CurrentSite()});
  const std::scoped_lock lock(mutex_);
  if (Region* region = RegionAt(data);
      region != nullptr && region->may_have_shadow()) {
    region->shadow =
        std::make_shared<Shadow>(region->data, region->size, std::move(origin));
  }
}

void Sanitizer::OnFree(const sim::Block& block) {
  // With no cache, a free waits for the device.
  const bool is_cached = block.allocator().options().caches;
  const std::vector<sim::Stream*> users = block.allocator().UsersOf(block);
  const std::scoped_lock lock(mutex_);
  History history = std::move(regions_.extract(block.data()).mapped().history);
  history.Forget(order_.host());
  for (const sim::Stream* user : users) history.Forget(order_.Of(*user));
  if (!is_cached) return;
  history.ForEach([&](Touch touch) {
    // Whichever elements it touches, the block was freed too early. A launch
    // that logs may touch none.
    if (!touch.is_logged) touch.indexed = nullptr;
    orphans_.Add(touch);
  });
}

void Sanitizer::OnShare(const void* data) {
  const std::scoped_lock lock(mutex_);
  if (Region* region = RegionAt(data)) {
    region->is_shared = true;
    region->shadow = nullptr;
  }
}

std::shared_ptr<void> Sanitizer::AllocatePinned(int64_t bytes) {
  const std::span<std::byte> memory = pinned_.Allocate(bytes);
  if (memory.empty()) return nullptr;
  const std::scoped_lock lock(mutex_);
  regions_[memory.data()] = {
      .data = memory.data(), .size = bytes, .is_pinned = true};
  return {memory.data(), [this](std::byte* freed) {
            const std::scoped_lock lock(mutex_);
            regions_.erase(freed);
            pinned_.Free(freed);
          }};
}

void Sanitizer::OnHostSaw(Awaited work) {
  const std::scoped_lock lock(mutex_);
  if (const auto* stream = std::get_if<const sim::Stream*>(&work)) {
    order_.HostSaw(order_.Of(**stream));
  } else if (const auto* signal = std::get_if<const sim::Signal*>(&work)) {
    order_.HostSaw((*signal)->causes);
  } else {
    order_.HostSawDevice(std::get<const sim::Device*>(work)->index());
  }
  orphans_.Forget(order_.host());
  pinned_.HostSaw(order_.host());
}

}  // namespace cardless::tools::sanitizer
