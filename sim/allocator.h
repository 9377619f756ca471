#ifndef CARDLESS_SIM_ALLOCATOR_H_
#define CARDLESS_SIM_ALLOCATOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sim/launch.h"
#include "sim/scheduler.h"
#include "sim/stream.h"

namespace cardless::sim {

struct Gauge {
  void Add(int64_t amount);

  int64_t current = 0;
  int64_t peak = 0;
  int64_t added = 0;
  int64_t removed = 0;
};

struct MemoryStats {
  Gauge allocated_bytes;  // Held by the program.
  Gauge active_bytes;     // The same, plus frees that wait for other streams.
  Gauge reserved_bytes;   // Taken from the device, cached blocks included.
};

class Allocator;

// A piece of a segment of device memory.
class Block {
 public:
  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }
  AllocationId id() const { return id_; }
  Allocator& allocator() const { return *allocator_; }

 private:
  friend class Allocator;

  Allocator* allocator_ = nullptr;
  Stream* stream_ = nullptr;  // Only this stream's work may reuse the block.
  bool is_small_ = false;
  bool is_free_ = false;
  int64_t size_ = 0;
  std::byte* data_ = nullptr;
  AllocationId id_ = 0;
  Block* before_ = nullptr;  // Neighbours in the segment.
  Block* after_ = nullptr;
  std::shared_ptr<std::byte> segment_;  // Held by the segment's first block.
  std::vector<Stream*> other_users_;
};

// One device's caching allocator, with the block sizes of the card's.
//
// A freed block is reusable at once by work on its own stream, which runs after
// the work that used it. No page is touched here. Thread-safe.
class Allocator {
 public:
  Allocator(Scheduler& scheduler, int device, int64_t capacity);
  // Every block has to be freed by then.
  ~Allocator();

  // kResourceExhausted if there is no room even without the cache.
  absl::StatusOr<Block*> Allocate(int64_t bytes, Stream& stream);
  void Free(Block* block);

  // Once freed, `block` is reused only after `stream` has caught up.
  void RecordUse(Block* block, Stream& stream);

  // Gives back every segment of which nothing is in use.
  void EmptyCache();

  int64_t capacity() const { return capacity_; }
  MemoryStats stats() const;
  void ResetPeaks();
  void ResetTotals();

 private:
  struct BestFit {
    bool operator()(const Block* a, const Block* b) const;
  };
  struct DeferredFree {
    Block* block;
    std::vector<std::shared_ptr<Signal>> users_done;
  };

  Block* NewBlock(Stream* stream, bool is_small);
  Block* TakeCached(int64_t size, Stream& stream);
  absl::StatusOr<Block*> Reserve(int64_t size, Stream& stream);
  void Split(Block* block, int64_t size);
  void Cache(Block* block);
  void CacheFinishedFrees();
  void ReleaseFreeSegments();
  absl::Status AwaitDeferredFrees(std::unique_lock<std::mutex>& lock);
  absl::Status OutOfMemory(int64_t bytes) const;

  Scheduler& scheduler_;
  const int device_;
  const int64_t capacity_;

  mutable std::mutex mutex_;
  absl::btree_set<Block*, BestFit> cached_;
  std::vector<DeferredFree> deferred_;
  // Nearly every allocation splits a block, and every free merges two.
  std::vector<std::unique_ptr<Block>> spare_blocks_;
  MemoryStats stats_;
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_ALLOCATOR_H_
