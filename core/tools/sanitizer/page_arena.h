#ifndef CARDLESS_CORE_TOOLS_SANITIZER_PAGE_ARENA_H_
#define CARDLESS_CORE_TOOLS_SANITIZER_PAGE_ARENA_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace cardless::tools::sanitizer {

// Hands out whole pages of private memory, so that protecting one block affects
// no other. Blocks are cut from large mappings, because Linux limits how many
// mappings a process has. Those are never unmapped.
class PageArena {
 public:
  static constexpr int64_t kPage = 4096;

  // Gives at least `bytes`, or an empty span if the host refuses.
  std::span<std::byte> Take(int64_t bytes);
  void GiveBack(std::span<std::byte> block);

  // These two take no lock, and may be called from any thread or signal
  // handler.
  bool Contains(const std::byte* address) const;
  void UnprotectAll() const;

 private:
  struct Chunk {
    std::span<std::byte> memory;
    const Chunk* previous;
  };

  std::span<std::byte> MapChunk(int64_t bytes);

  std::atomic<const Chunk*> last_chunk_ = nullptr;
  std::span<std::byte> uncut_;
  absl::flat_hash_map<size_t, std::vector<std::byte*>> free_by_size_;
};

}  // namespace cardless::tools::sanitizer

#endif  // CARDLESS_CORE_TOOLS_SANITIZER_PAGE_ARENA_H_
