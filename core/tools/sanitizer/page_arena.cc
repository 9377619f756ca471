#include "core/tools/sanitizer/page_arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <vector>

#include "sim/bytes.h"

namespace cardless::tools::sanitizer {
namespace {

constexpr int64_t kChunkBytes = 64 * sim::kMiB;
constexpr int64_t kLargestCut = kChunkBytes / 4;
// A larger block gives its pages back to the host when it is freed.
constexpr int64_t kLargestKept = 64 * sim::kKiB;
// A block is reused only for its own size class. Each doubling has this many.
constexpr int64_t kSizeClasses = 8;

}  // namespace

std::span<std::byte> PageArena::Take(int64_t bytes) {
  const auto power =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)));
  const int64_t size =
      sim::RoundUp(bytes, std::max(kPage, power / kSizeClasses));
  if (std::vector<std::byte*>& free = free_by_size_[size]; !free.empty()) {
    const std::span block(free.back(), size);
    free.pop_back();
    return block;
  }
  if (size > kLargestCut) return MapChunk(size);
  if (std::ssize(uncut_) < size) uncut_ = MapChunk(kChunkBytes);
  if (uncut_.empty()) return {};
  const std::span block = uncut_.first(size);
  uncut_ = uncut_.subspan(size);
  return block;
}

void PageArena::GiveBack(std::span<std::byte> block) {
  if (std::ssize(block) > kLargestKept)
    madvise(block.data(), block.size(), MADV_DONTNEED);
  free_by_size_[block.size()].push_back(block.data());
}

std::span<std::byte> PageArena::MapChunk(int64_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return {};
  const std::span memory(static_cast<std::byte*>(data), bytes);
  last_chunk_ = new Chunk{memory, last_chunk_};
  return memory;
}

bool PageArena::Contains(const std::byte* address) const {
  for (const Chunk* chunk = last_chunk_; chunk != nullptr;
       chunk = chunk->previous) {
    const std::byte* begin = chunk->memory.data();
    if (address >= begin && address < begin + chunk->memory.size()) return true;
  }
  return false;
}

void PageArena::UnprotectAll() const {
  for (const Chunk* chunk = last_chunk_; chunk != nullptr;
       chunk = chunk->previous) {
    mprotect(chunk->memory.data(), chunk->memory.size(),
             PROT_READ | PROT_WRITE);
  }
}

}  // namespace cardless::tools::sanitizer
