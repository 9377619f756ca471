#include "core/launch/scratch.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "core/plugin/abi.h"
#include "sim/bytes.h"
#include "sim/host_memory.h"
#include "sim/pages.h"

namespace cardless::launch {
namespace {

// The arena is large enough for huge pages, which save TLB entries and spread a
// packed block evenly over the cache. Only the pages that are touched take
// memory.
constexpr int64_t kArenaBytes = 32 * sim::kMiB;

thread_local std::shared_ptr<std::byte> arena;
thread_local int64_t arena_taken = 0;
// These are the allocations that did not fit in the arena.
thread_local std::vector<std::shared_ptr<std::byte>> overflow;

std::shared_ptr<std::byte> MapOrThrow(int64_t bytes) {
  const bool fits = bytes <= kArenaBytes || bytes <= sim::HostBytesLeft();
  std::shared_ptr<std::byte> pages = fits ? sim::MapPages(bytes) : nullptr;
  if (pages == nullptr) throw std::bad_alloc();
  return pages;
}

}  // namespace

Scratch::Scratch()
    : taken_before_(arena_taken), overflow_before_(overflow.size()) {}

Scratch::~Scratch() {
  arena_taken = taken_before_;
  overflow.resize(overflow_before_);
}

std::byte* Scratch::Take(int64_t bytes) {
  // Absurd sizes must not overflow in the rounding below.
  if (static_cast<uint64_t>(bytes) > uint64_t{1} << 60) throw std::bad_alloc();
  bytes = sim::RoundUp(bytes, kCardlessVectorBytes);
  if (bytes > kArenaBytes - arena_taken)
    return overflow.emplace_back(MapOrThrow(bytes)).get();
  if (arena == nullptr) arena = MapOrThrow(kArenaBytes);
  return arena.get() + std::exchange(arena_taken, arena_taken + bytes);
}

}  // namespace cardless::launch
