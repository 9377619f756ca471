#include "core/sanitizer/sanitizer.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/inlined_vector.h"
#include "core/launch/copy.h"
#include "core/launch/footprint.h"
#include "core/sanitizer/hazards.h"
#include "core/sanitizer/unwritten.h"
#include "core/sanitizer/views.h"
#include "sim/bytes.h"

namespace cardless::sanitizer {
namespace {

using launch::Footprint;
using launch::IsWritten;

// An access beside a pending copy, on the same page, takes two signals.
constexpr int kMostTraps = 1 << 14;

Sanitizer* instance = nullptr;  // For the signal handlers.

}  // namespace

Sanitizer::Sanitizer() { instance = this; }

Sanitizer::Region* Sanitizer::RegionAt(const void* address) {
  const auto found = regions_.lower_bound(address);
  if (found == regions_.end()) return nullptr;
  Region& region = found->second;
  return address < region.data + region.size ? &region : nullptr;
}

Sanitizer::Regions Sanitizer::RegionsIn(Footprint range) {
  Regions found;
  if (range.bytes() == 0) return found;
  for (auto next = regions_.lower_bound(
           reinterpret_cast<const void*>(range.end - 1));
       next != regions_.end(); ++next) {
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

void Sanitizer::OnLaunch(const sim::Stream& stream, sim::Launch& launch) {
  const std::scoped_lock lock(mutex_);
  const Moment moment = order_.Append(stream, launch);
  const sim::VectorClock& clock = order_.Of(stream);
  // Two launches that conflict in several ways are one bug.
  absl::InlinedVector<sim::Site, 2> blamed;
  const auto report = [&](const Hazard& hazard) {
    if (absl::c_linear_search(blamed, hazard.earlier.site)) return;
    blamed.push_back(hazard.earlier.site);
    Report(hazard);
  };
  Regions owners;
  for (sim::Operand& operand : launch.operands) {
    Region*& region = owners.emplace_back(nullptr);
    const Touch touch = {moment, Use::By(launch, IsWritten(operand)), operand};
    // A graph's records outlive the tensors that were freed during or after
    // its capture. Their memory may since have been cut into other blocks.
    for (Region* touched : RegionsIn(Footprint(operand))) {
      History& history = touched->history;
      history.Forget(order_.host());
      if (const auto use =
              history.TakeConflict(operand, touch.use.writes, clock))
        report({Hazard::kRace, *use, touch.use});
      history.Add(touch);
      if (touched->Owns(operand)) {
        region = touched;
      } else if (touch.use.writes) {
        touched->shadow = nullptr;
      }
    }
    if (region == nullptr) continue;
    if (touch.use.writes) {
      if (const auto use = orphans_.TakeConflict(operand, true, clock))
        report({Hazard::kReuse, *use, touch.use});
    }
    if (region->pinned == nullptr) continue;
    HandleTraps({[](std::byte* address, bool writes) {
                   return instance->BeforeHostAccess(address, writes);
                 },
                 [] { instance->AfterHostAccess(); }});
    guarded_.insert(region);
    Guard(*region, touch);
    operand.data = region->pinned->ForDevice(operand.data);
  }
  Follow(launch, owners);
}

// Most launches need no following, and so can still be fused.
void Sanitizer::Follow(sim::Launch& launch, std::span<Region* const> regions) {
  bool may_read_unknown = false;
  // A pointwise op may also write memory that names no allocation, through an
  // alias, but only a copy can write the host's.
  const bool is_copy =
      dynamic_cast<const launch::CopyKernel*>(launch.kernel.get()) != nullptr;
  bool is_download = false;
  for (size_t i = 0; i < regions.size(); ++i) {
    const sim::Operand& operand = launch.operands[i];
    if (regions[i] == nullptr || regions[i]->pinned != nullptr) {
      is_download |= is_copy && operand.access == sim::Access::kWrite &&
                     operand.allocation == sim::kHostMemory &&
                     Footprint(operand).bytes() > 0;
      continue;
    }
    std::shared_ptr<Shadow>& shadow = regions[i]->shadow;
    if (shadow.use_count() == 1 && shadow->all_known()) shadow = nullptr;
    may_read_unknown |=
        shadow != nullptr && operand.access != sim::Access::kWrite;
  }

  Shadows shadows;
  for (size_t i = 0; i < regions.size(); ++i) {
    const sim::Operand& operand = launch.operands[i];
    Region* region = regions[i];
    if (region == nullptr || region->pinned != nullptr) continue;
    if (region->shadow == nullptr) {
      if (!may_read_unknown || !IsWritten(operand)) continue;
      region->shadow =
          std::make_shared<Shadow>(region->data, region->size, nullptr);
    } else if (!may_read_unknown &&
               Footprint(operand).bytes() == region->size && IsSolid(operand)) {
      region->shadow = nullptr;
      continue;
    }
    shadows.resize(regions.size());
    shadows[i] = region->shadow;
  }
  if (!shadows.empty())
    FollowUnwritten(launch, std::move(shadows), is_download);
}

void Sanitizer::OnAllocate(const sim::Block& block, int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  regions_[block.data()] = {block.data(), bytes, block.id()};
}

void Sanitizer::MarkUnwritten(const void* data) {
  auto origin = std::make_shared<Origin>(Origin{CurrentSite()});
  const std::scoped_lock lock(mutex_);
  if (Region* region = RegionAt(data)) {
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
  if (is_cached)
    history.ForEach([&](const Touch& touch) { orphans_.Add(touch); });
}

std::shared_ptr<void> Sanitizer::AllocatePinned(int64_t bytes) {
  std::unique_ptr<GuardedMemory> memory = GuardedMemory::Map(bytes);
  if (memory == nullptr) return nullptr;
  std::byte* data = memory->data();
  const std::scoped_lock lock(mutex_);
  // Vector loads may go past the end, but not past its page.
  regions_[data] = {.data = data,
                    .size = sim::RoundUp(bytes, GuardedMemory::kPage),
                    .pinned = std::move(memory)};
  return {data, [this](void* freed) {
            const std::scoped_lock lock(mutex_);
            guarded_.erase(RegionAt(freed));
            opened_.erase(RegionAt(freed));
            regions_.erase(freed);
          }};
}

void Sanitizer::HostSaw(const sim::Stream& stream) {
  const std::scoped_lock lock(mutex_);
  order_.HostSaw(order_.Of(stream));
  ReleaseGuards();
}

void Sanitizer::HostSaw(const sim::Signal& signal) {
  const std::scoped_lock lock(mutex_);
  order_.HostSaw(signal.causes);
  ReleaseGuards();
}

void Sanitizer::HostSaw(const sim::Device& device) {
  const std::scoped_lock lock(mutex_);
  order_.HostSawDevice(device.index());
  ReleaseGuards();
}

void Sanitizer::Guard(Region& region, const Touch& touch) {
  touch.use.writes ? region.pinned->TrapAll(Footprint(touch.view))
                   : region.pinned->TrapWrites(Footprint(touch.view));
}

void Sanitizer::GuardAfresh(Region& region) {
  region.pinned->TrapNothing();
  for (const bool writes : {false, true}) {
    region.history.ForEach([&](const Touch& touch) {
      if (touch.use.writes == writes) Guard(region, touch);
    });
  }
}

void Sanitizer::ReleaseGuards() {
  orphans_.Forget(order_.host());
  absl::erase_if(guarded_, [&](Region* region) {
    if (region->history.Forget(order_.host()) || region->history.empty()) {
      region->traps = 0;
      GuardAfresh(*region);
    }
    return region->history.empty();
  });
}

bool Sanitizer::BeforeHostAccess(std::byte* address, bool writes) {
  std::unique_lock lock(mutex_);
  Region* region = RegionAt(address);
  if (region == nullptr || region->pinned == nullptr) return false;
  const auto use = region->history.TakeConflict(
      {.element_bytes = 1, .data = address}, writes, order_.host());
  if (++region->traps > kMostTraps) region->history = {};
  region->pinned->TrapNothing();
  opened_.insert(region);
  lock.unlock();
  if (use) {
    Report(
        {Hazard::kHostRace, *use, {.site = CurrentSite(), .writes = writes}});
  }
  return true;
}

void Sanitizer::AfterHostAccess() {
  const std::scoped_lock lock(mutex_);
  for (Region* region : std::exchange(opened_, {})) GuardAfresh(*region);
}

}  // namespace cardless::sanitizer
