#include "core/launch/matrix/weight_cache.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/launch/footprint.h"
#include "sim/executor.h"
#include "sim/pages.h"

namespace cardless::launch {
namespace {

// A free on one stream can come before a use on another, and so go unnoticed.
constexpr size_t kMaxAllocations = 1 << 14;
constexpr size_t kMaxViewsOfAllocation = 1024;

}  // namespace

std::shared_ptr<const std::byte> WeightCache::Get(
    const sim::Operand& view, Format format, int64_t bytes,
    absl::FunctionRef<void(std::byte*)> pack) {
  if (view.allocation == sim::kHostMemory || bytes > capacity_ ||
      Footprint(view).bytes() < sim::kLeastNotedBytes) {
    return nullptr;
  }
  std::unique_lock lock(mutex_);
  Entry& entry = Find(view, format);
  const uint64_t last_use = std::exchange(entry.last_use, ++uses_);
  if (entry.packed != nullptr || last_use == 0) return entry.packed;
  if (!MakeRoom(bytes, last_use)) return nullptr;
  const std::shared_ptr<std::byte> packed = sim::MapPages(bytes);
  if (packed == nullptr) return nullptr;
  entry.packed = packed;
  entry.bytes = bytes;
  bytes_ += bytes;
  // One launch runs at a time, so no other can see it half filled.
  lock.unlock();
  pack(packed.get());
  return packed;
}

WeightCache::Entry& WeightCache::Find(const sim::Operand& view, Format format) {
  if (entries_.size() == kMaxAllocations) {
    entries_.clear();
    bytes_ = 0;
  }
  is_empty_ = false;
  std::vector<Entry>& entries = entries_[view.allocation];
  const auto found = std::ranges::find_if(entries, [&](const Entry& entry) {
    return IsSameView(entry.view, view) && entry.view.dtype == view.dtype &&
           entry.format == format;
  });
  if (found != entries.end()) return *found;
  if (entries.size() == kMaxViewsOfAllocation)
    EraseIf(entries, [](const Entry&) { return true; });
  return entries.emplace_back(Entry{view, format});
}

// A model that is too large keeps the part that came first. Were the least
// recently used always dropped, each layer would be gone just before its turn.
bool WeightCache::MakeRoom(int64_t bytes, uint64_t unused_since) {
  for (auto& [allocation, entries] : entries_) {
    for (Entry& entry : entries) {
      if (bytes_ + bytes <= capacity_) return true;
      if (entry.last_use >= unused_since) continue;
      entry.packed = nullptr;
      bytes_ -= std::exchange(entry.bytes, 0);
    }
  }
  return bytes_ + bytes <= capacity_;
}

void WeightCache::EraseIf(std::vector<Entry>& entries,
                          absl::FunctionRef<bool(const Entry&)> erases) {
  std::erase_if(entries, [&](const Entry& entry) {
    if (!erases(entry)) return false;
    bytes_ -= entry.bytes;
    return true;
  });
}

void WeightCache::NoteWrites(const sim::Launch& launch) {
  if (is_empty_) return;
  const std::scoped_lock lock(mutex_);
  for (const sim::Operand& operand : launch.operands) {
    if (!IsWritten(operand)) continue;
    const auto is_stale = [&](const Entry& entry) {
      return Footprint(entry.view).Overlaps(Footprint(operand));
    };
    if (operand.allocation == sim::kHostMemory) {
      // It may be device memory under another name, as DLPack gives it.
      for (auto& [allocation, entries] : entries_) EraseIf(entries, is_stale);
    } else if (const auto found = entries_.find(operand.allocation);
               found != entries_.end()) {
      EraseIf(found->second, is_stale);
    }
  }
}

void WeightCache::Forget(sim::AllocationId allocation) {
  if (is_empty_) return;
  const std::scoped_lock lock(mutex_);
  if (auto node = entries_.extract(allocation)) {
    for (const Entry& entry : node.mapped()) bytes_ -= entry.bytes;
  }
  is_empty_ = entries_.empty();
}

int64_t WeightCache::bytes() const {
  const std::scoped_lock lock(mutex_);
  return bytes_;
}

}  // namespace cardless::launch
