#include "core/tools/sanitizer/guarded_pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "core/launch/footprint.h"
#include "core/launch/views.h"
#include "sim/bytes.h"

namespace cardless::tools::sanitizer {
namespace {

constexpr int64_t kPage = PageArena::kPage;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;
// Past this many, a guard grows to cover the next copy and the gap before it.
constexpr int64_t kMostGuards = 16;
constexpr int64_t kLeastDiscardedBytes = sim::kMiB;

std::byte* EndOf(const Access& access) { return access.data + access.bytes; }

bool Contains(const Access& access, const std::byte* address) {
  return address >= access.data && address < EndOf(access);
}

// The gap is not positive if the two touch or overlap.
int64_t GapBetween(const Access& a, const Access& b) {
  return std::max(a.data, b.data) - std::min(EndOf(a), EndOf(b));
}

}  // namespace

Access GuardedPages::PagesOf(const Access& access) const {
  const int64_t offset = access.data - memory_.data();
  const int64_t begin = offset / kPage * kPage;
  const int64_t end = sim::RoundUp(
      offset + std::min(access.bytes, std::ssize(memory_) - offset), kPage);
  return {memory_.data() + begin, end - begin, access.writes};
}

void GuardedPages::ClearGuards() {
  StoreHeld();
  guards_.clear();
}

void GuardedPages::Guard(const Access& copy) {
  const Access pages = PagesOf(copy);
  Access* nearest = nullptr;
  for (Access& guard : guards_) {
    if (guard.writes == pages.writes &&
        (nearest == nullptr ||
         GapBetween(guard, pages) < GapBetween(*nearest, pages))) {
      nearest = &guard;
    }
  }
  if (nearest == nullptr ||
      (GapBetween(*nearest, pages) > 0 && guard_count() < kMostGuards)) {
    return guards_.push_back(pages);
  }
  const std::byte* end = std::max(EndOf(*nearest), EndOf(pages));
  nearest->data = std::min(nearest->data, pages.data);
  nearest->bytes = end - nearest->data;
}

int GuardedPages::ProtectionAt(const std::byte* page) const {
  int protection = kReadWrite;
  for (const Access& guard : guards_) {
    if (Contains(guard, page))
      protection &= guard.writes ? PROT_NONE : PROT_READ;
  }
  for (const Access& visit : visits_) {
    if (Contains(visit, page))
      protection |= visit.writes ? kReadWrite : PROT_READ;
  }
  return protection;
}

void GuardedPages::SetProtection(std::byte* begin, std::byte* end,
                                 int protection) const {
  // mprotect() fails if the process has run out of mappings. Unprotecting
  // everything merges mappings, and only loses findings.
  if (mprotect(begin, end - begin, protection) != 0) arena_.UnprotectAll();
}

void GuardedPages::Protect() {
  absl::InlinedVector<std::byte*, 8> edges = {memory_.data(),
                                              memory_.data() + memory_.size()};
  for (const auto* ranges : {&guards_, &visits_}) {
    for (const Access& range : *ranges)
      edges.insert(edges.end(), {range.data, EndOf(range)});
  }
  std::ranges::sort(edges);
  for (size_t i = 1; i < edges.size(); ++i) {
    if (edges[i - 1] != edges[i])
      SetProtection(edges[i - 1], edges[i], ProtectionAt(edges[i - 1]));
  }
}

void GuardedPages::BeginVisit(const Access& visit) {
  StoreHeld();
  visits_.push_back(PagesOf(visit));
  if (!guards_.empty()) Protect();
}

void GuardedPages::EndVisit(const Access& visit) {
  const auto found = std::ranges::find(visits_, PagesOf(visit));
  if (found == visits_.end()) return;
  visits_.erase(found);
  if (!guards_.empty()) Protect();
}

bool GuardedPages::Hides(const Access& access) const {
  const auto covers = [&](const Access& guard) {
    return guard.writes && Contains(guard, access.data) &&
           EndOf(access) <= EndOf(guard);
  };
  const auto opens = [&](const Access& visit) {
    return GapBetween(visit, access) < 0;
  };
  return std::ranges::any_of(guards_, covers) &&
         std::ranges::none_of(visits_, opens);
}

void GuardedPages::Hold(const sim::Operand& target,
                        std::unique_ptr<std::byte[]> values) {
  const int64_t bytes = launch::Footprint(target).bytes();
  held_.push_back({target, std::move(values)});
  held_bytes_ += bytes;
  if (held_bytes_ > std::ssize(memory_) || !Hides({target.data, bytes, true})) {
    StoreHeld();
    return Protect();
  }
  // The old values are not needed, so holding the new ones costs no memory.
  void* first = target.data;
  size_t space = bytes;
  if (bytes >= kLeastDiscardedBytes && launch::IsSolid(target) &&
      std::align(kPage, kPage, first, space) != nullptr) {
    madvise(first, space / kPage * kPage, MADV_DONTNEED);
  }
}

void GuardedPages::DropHeld() {
  held_.clear();
  held_bytes_ = 0;
}

// This leaves the pages unprotected.
void GuardedPages::StoreHeld() {
  if (held_.empty()) return;
  SetProtection(memory_.data(), memory_.data() + memory_.size(), kReadWrite);
  for (Download& download : held_) {
    launch::ForEachRun(download.target, [&](int64_t offset, int64_t bytes) {
      std::memcpy(download.target.data + offset, &download.values[offset],
                  bytes);
    });
    download.values = nullptr;
  }
  DropHeld();
}

}  // namespace cardless::tools::sanitizer
