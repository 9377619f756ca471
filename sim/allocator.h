#ifndef CARDLESS_SIM_ALLOCATOR_H_
#define CARDLESS_SIM_ALLOCATOR_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sim/allocator_options.h"
#include "sim/launch.h"
#include "sim/memory_report.h"
#include "sim/scheduler.h"
#include "sim/stream.h"

namespace cardless::sim {

// Blocks of different pools are never mixed.
struct Pool {
  int64_t id = 0;  // 0 is the default pool.
  // A user's own functions, which provide the segments in place of the device.
  void* (*allocate)(size_t bytes, int device, void* stream) = nullptr;
  void (*free)(void* address, size_t bytes, int device, void* stream) = nullptr;
};

class Allocator;
class Block;

// Memory that was taken from the device in one piece.
struct Segment {
  // Only blocks of one kind can stand in for each other.
  auto kind() const { return std::tie(pool, stream, is_small); }

  Allocator* allocator;
  int64_t pool;
  Stream* stream;  // Only this stream's work may reuse its blocks.
  bool is_small;
  bool is_users = false;  // It came from the pool's own function.
  int64_t page = 0;       // Nonzero if it is expandable.
  std::shared_ptr<std::byte> memory;
  int64_t bytes = 0;
  Block* first = nullptr;
};

// A piece of a segment.
class Block {
 public:
  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }
  AllocationId id() const { return id_; }
  Allocator& allocator() const { return *segment_->allocator; }

 private:
  friend class Allocator;

  bool is_free() const { return state_ >= BlockState::kCached; }
  bool is_whole_segment() const {
    return before_ == nullptr && after_ == nullptr;
  }

  Segment* segment_ = nullptr;
  int64_t size_ = 0;
  std::byte* data_ = nullptr;
  BlockState state_ = BlockState::kCached;
  Block* before_ = nullptr;  // Neighbours in the segment.
  Block* after_ = nullptr;
  AllocationId id_ = 0;
  int64_t requested_ = 0;
  bool is_oversize_ = false;
  Stack stack_;
  std::vector<Stream*> other_users_;
};

// One device's caching allocator, with the block sizes of the card's.
//
// A freed block is reusable at once by work on its own stream, which runs after
// the work that used it. No page is touched here. Thread-safe.
class Allocator {
 public:
  Allocator(Scheduler& scheduler, int device, int64_t capacity);

  // Returns kResourceExhausted if there is no room even without the cache.
  absl::StatusOr<Block*> Allocate(int64_t bytes, Stream& stream,
                                  const Pool& pool = {},
                                  const Stack& stack = nullptr);
  void Free(Block* block, const Stack& stack = nullptr);

  // Once freed, `block` is reused only after `stream` has caught up.
  void RecordUse(Block* block, Stream& stream);
  // Undoes RecordUse().
  void ForgetUse(Block* block, Stream& stream);
  // Gives the streams of RecordUse(), and the block's own.
  std::vector<Stream*> UsersOf(const Block& block) const;

  // Gives back each segment of which nothing is in use, except those of
  // retained pools. With `pool`, it gives back only that pool's.
  void EmptyCache(std::optional<int64_t> pool = std::nullopt);
  // Gives the host the pages of cached blocks, if no work is queued. The blocks
  // stay reserved.
  void ReturnCachedPages();
  // A pool is retained until every call with true has been matched by one with
  // false.
  void RetainPool(int64_t pool, bool retained);
  // Gives the owner that keeps an address mapped, or null if no segment has the
  // address.
  std::shared_ptr<const void> MemoryAt(const std::byte* address) const;

  int device() const { return device_; }
  int64_t capacity() const { return capacity_; }
  AllocatorOptions options() const;
  void SetOptions(const AllocatorOptions& options);

  MemoryStats stats() const;
  void ResetPeaks();
  void ResetTotals();
  std::vector<SegmentReport> Segments() const;
  // Visits the bytes that work which is queued now may use. Those are the
  // tensors, and all blocks of graphs' pools, since a replay uses freed ones
  // too.
  void ForEachUsable(
      absl::FunctionRef<void(const Block&, int64_t bytes)> visit) const;
  // Keeps the last `length` events from now on. A length of 0 stops the history
  // and clears it.
  void KeepHistory(size_t length);
  std::vector<MemoryEvent> History() const;

 private:
  struct BestFit {
    bool operator()(const Block* a, const Block* b) const;
  };
  struct DeferredFree {
    Block* block;
    std::vector<std::shared_ptr<Signal>> users_done;
  };
  struct Request {
    int64_t size;
    const Pool& pool;
    const Stack& stack;
    Segment kind;  // What a segment has to be like to serve it.
  };

  // allocator.cc: blocks.
  int64_t RoundSize(int64_t bytes) const;
  Block* TakeCached(Request& request);
  void Reuse(Block* block);
  void ReuseFinishedFrees();
  absl::Status AwaitDeferredFrees(std::unique_lock<std::mutex>& lock);
  Block* NewBlock(Segment& segment, std::byte* data, int64_t size,
                  BlockState state);
  Block* CutOff(Block* block, int64_t kept);
  void Settle(Block* block, BlockState state);
  void Index(Block* block, int64_t sign);

  // allocator_segments.cc: taking memory from the device, and giving it back.
  absl::StatusOr<Block*> Reserve(Request& request);
  absl::StatusOr<Block*> Expand(Request& request);
  absl::StatusOr<Block*> NewSegment(const Request& request, int64_t size,
                                    BlockState state);
  absl::Status CheckRoom(int64_t bytes) const;
  std::vector<Block*> ReleasableBlocks() const;
  void ReleaseCache(std::optional<int64_t> pool = std::nullopt);
  void ReleaseSegment(Block* block);
  void ReleasePages(Block* block);
  void CountReserved(const char* action, const Block& block, int64_t sign,
                     const Stack& stack = nullptr);

  // allocator_report.cc
  void Count(MemoryStats::Measure measure, const Segment& segment,
             int64_t amount) {
    stats_.gauges[measure][MemoryStats::kAll].Add(amount);
    stats_
        .gauges[measure]
               [segment.is_small ? MemoryStats::kSmall : MemoryStats::kLarge]
        .Add(amount);
  }
  void Note(const char* action, const Segment& segment,
            const std::byte* address, int64_t size, const Stack& stack);
  void ForEachGauge(void (*visit)(Gauge& gauge));

  Scheduler& scheduler_;
  const int device_;
  const int64_t capacity_;

  // It guards the members below, and all segments and blocks. It is taken
  // before the scheduler's lock, and is released for any wait for a stream.
  mutable std::mutex mutex_;
  AllocatorOptions options_;
  std::list<Segment> segments_;
  absl::btree_set<Block*, BestFit> cached_;
  // The latest cached block is kept out of the tree, since the next call is
  // likely to split or merge it.
  Block* latest_cached_ = nullptr;
  absl::btree_multiset<int64_t> retained_pools_;
  std::vector<DeferredFree> deferred_;
  // Blocks are recycled, since nearly every allocation splits one and every
  // free merges two.
  std::deque<Block> blocks_;
  std::vector<Block*> spare_blocks_;
  MemoryStats stats_;
  size_t history_length_ = 0;
  std::deque<MemoryEvent> history_;
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_ALLOCATOR_H_
