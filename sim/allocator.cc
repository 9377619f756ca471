#include "sim/allocator.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "sim/bytes.h"

namespace cardless::sim {
namespace {

constexpr int64_t kBlockRounding = 512;
constexpr int64_t kLargestSmallBlock = kMiB;
constexpr int64_t kHugePage = 2 * kMiB;

bool IsSmall(int64_t size) { return size <= kLargestSmallBlock; }

int64_t SegmentSize(int64_t block_size) {
  if (IsSmall(block_size)) return 2 * kMiB;
  return block_size < 10 * kMiB ? 20 * kMiB : RoundUp(block_size, 2 * kMiB);
}

// Address space that gets its pages, huge ones if possible, when first touched.
std::shared_ptr<std::byte> MapSegment(int64_t size) {
  size_t space = size + kHugePage;
  void* mapping = mmap(nullptr, space, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  auto unmap = [mapping, space](std::byte*) { munmap(mapping, space); };
  void* aligned = mapping;
  std::align(kHugePage, size, aligned, space);
  madvise(aligned, size, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(aligned), unmap};
}

AllocationId NewAllocationId() {
  static std::atomic<AllocationId> last = kHostMemory;
  return ++last;
}

}  // namespace

void Gauge::Add(int64_t amount) {
  current += amount;
  peak = std::max(peak, current);
  (amount > 0 ? added : removed) += std::abs(amount);
}

bool Allocator::BestFit::operator()(const Block* a, const Block* b) const {
  return std::tie(a->stream_, a->is_small_, a->size_, a->data_) <
         std::tie(b->stream_, b->is_small_, b->size_, b->data_);
}

Allocator::Allocator(Scheduler& scheduler, int device, int64_t capacity)
    : scheduler_(scheduler), device_(device), capacity_(capacity) {}

Allocator::~Allocator() {
  for (const DeferredFree& free : deferred_) Cache(free.block);
  ReleaseFreeSegments();
}

absl::StatusOr<Block*> Allocator::Allocate(int64_t bytes, Stream& stream) {
  std::unique_lock lock(mutex_);
  if (bytes > capacity_) return OutOfMemory(bytes);
  const int64_t size = RoundUp(std::max<int64_t>(bytes, 1), kBlockRounding);

  CacheFinishedFrees();
  Block* block = TakeCached(size, stream);
  if (block == nullptr &&
      stats_.reserved_bytes.current + SegmentSize(size) > capacity_) {
    ABSL_RETURN_IF_ERROR(AwaitDeferredFrees(lock));
    block = TakeCached(size, stream);
    if (block == nullptr) ReleaseFreeSegments();
  }
  if (block == nullptr) {
    ABSL_ASSIGN_OR_RETURN(block, Reserve(size, stream));
  }

  Split(block, size);
  block->is_free_ = false;
  block->id_ = NewAllocationId();
  stats_.allocated_bytes.Add(block->size_);
  stats_.active_bytes.Add(block->size_);
  return block;
}

void Allocator::Free(Block* block) {
  const std::lock_guard lock(mutex_);
  stats_.allocated_bytes.Add(-block->size_);
  if (block->other_users_.empty()) {
    Cache(block);
    return;
  }
  DeferredFree& free = deferred_.emplace_back(block);
  for (Stream* user : std::exchange(block->other_users_, {})) {
    free.users_done.push_back(scheduler_.Record(*user));
  }
}

void Allocator::RecordUse(Block* block, Stream& stream) {
  const std::lock_guard lock(mutex_);
  if (&stream != block->stream_ &&
      std::ranges::count(block->other_users_, &stream) == 0) {
    block->other_users_.push_back(&stream);
  }
}

void Allocator::EmptyCache() {
  const std::lock_guard lock(mutex_);
  CacheFinishedFrees();
  ReleaseFreeSegments();
}

MemoryStats Allocator::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void Allocator::ResetPeaks() {
  const std::lock_guard lock(mutex_);
  for (Gauge* gauge : {&stats_.allocated_bytes, &stats_.active_bytes,
                       &stats_.reserved_bytes}) {
    gauge->peak = gauge->current;
  }
}

void Allocator::ResetTotals() {
  const std::lock_guard lock(mutex_);
  for (Gauge* gauge : {&stats_.allocated_bytes, &stats_.active_bytes,
                       &stats_.reserved_bytes}) {
    gauge->added = gauge->removed = 0;
  }
}

Block* Allocator::NewBlock(Stream* stream, bool is_small) {
  if (spare_blocks_.empty()) spare_blocks_.push_back(std::make_unique<Block>());
  Block* block = spare_blocks_.back().release();
  spare_blocks_.pop_back();
  block->allocator_ = this;
  block->stream_ = stream;
  block->is_small_ = is_small;
  block->is_free_ = true;
  block->before_ = block->after_ = nullptr;
  return block;
}

Block* Allocator::TakeCached(int64_t size, Stream& stream) {
  Block wanted;
  wanted.stream_ = &stream;
  wanted.is_small_ = IsSmall(size);
  wanted.size_ = size;
  const auto found = cached_.lower_bound(&wanted);
  if (found == cached_.end() || (*found)->stream_ != &stream ||
      (*found)->is_small_ != wanted.is_small_) {
    return nullptr;
  }
  Block* block = *found;
  cached_.erase(found);
  return block;
}

absl::StatusOr<Block*> Allocator::Reserve(int64_t size, Stream& stream) {
  const int64_t segment_size = SegmentSize(size);
  if (stats_.reserved_bytes.current + segment_size > capacity_) {
    return OutOfMemory(segment_size);
  }
  std::shared_ptr<std::byte> segment = MapSegment(segment_size);
  if (segment == nullptr) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "The simulated card has room for %s more, but the host refused to map "
        "them. Check `ulimit -v` and vm.overcommit_memory.",
        FormatBytes(segment_size)));
  }
  Block* block = NewBlock(&stream, IsSmall(size));
  block->size_ = segment_size;
  block->data_ = segment.get();
  block->segment_ = std::move(segment);
  stats_.reserved_bytes.Add(segment_size);
  return block;
}

// Caches the end of `block`, if that is large enough for its pool.
void Allocator::Split(Block* block, int64_t size) {
  const int64_t spare = block->size_ - size;
  if (spare == 0 || IsSmall(spare) > block->is_small_) return;
  Block* rest = NewBlock(block->stream_, block->is_small_);
  rest->size_ = spare;
  rest->data_ = block->data_ + size;
  rest->before_ = block;
  rest->after_ = std::exchange(block->after_, rest);
  if (rest->after_ != nullptr) rest->after_->before_ = rest;
  block->size_ = size;
  cached_.insert(rest);
}

// Makes `block` reusable, merged with its free neighbours.
void Allocator::Cache(Block* block) {
  const auto absorb_next = [&](Block* first) {
    const auto& second = spare_blocks_.emplace_back(first->after_);
    first->size_ += second->size_;
    first->after_ = second->after_;
    if (first->after_ != nullptr) first->after_->before_ = first;
  };
  stats_.active_bytes.Add(-block->size_);
  if (block->after_ != nullptr && block->after_->is_free_) {
    cached_.erase(block->after_);
    absorb_next(block);
  }
  if (block->before_ != nullptr && block->before_->is_free_) {
    block = block->before_;
    cached_.erase(block);
    absorb_next(block);
  }
  block->is_free_ = true;
  cached_.insert(block);
}

void Allocator::CacheFinishedFrees() {
  std::erase_if(deferred_, [&](const DeferredFree& free) {
    const bool finished = std::ranges::all_of(free.users_done, &Signal::fired);
    if (finished) Cache(free.block);
    return finished;
  });
}

void Allocator::ReleaseFreeSegments() {
  for (auto it = cached_.begin(); it != cached_.end();) {
    if ((*it)->before_ != nullptr || (*it)->after_ != nullptr) {
      ++it;
      continue;
    }
    const std::unique_ptr<Block> block(*it);
    it = cached_.erase(it);
    stats_.reserved_bytes.Add(-block->size_);
    // Queued launches may still use it.
    scheduler_.KeepUntilDrained(block->segment_);
  }
}

absl::Status Allocator::AwaitDeferredFrees(std::unique_lock<std::mutex>& lock) {
  const std::vector<DeferredFree> deferred = deferred_;
  lock.unlock();
  for (const DeferredFree& free : deferred) {
    for (const auto& signal : free.users_done) {
      ABSL_RETURN_IF_ERROR(scheduler_.Synchronize(*signal));
    }
  }
  lock.lock();
  CacheFinishedFrees();
  return absl::OkStatus();
}

absl::Status Allocator::OutOfMemory(int64_t bytes) const {
  return absl::ResourceExhaustedError(absl::StrFormat(
      "NPU out of memory. Tried to allocate %s (NPU %d; %s total capacity; %s "
      "already allocated; %s current active; %s free; %s reserved in total by "
      "PyTorch).",
      FormatBytes(bytes), device_, FormatBytes(capacity_),
      FormatBytes(stats_.allocated_bytes.current),
      FormatBytes(stats_.active_bytes.current),
      FormatBytes(capacity_ - stats_.reserved_bytes.current),
      FormatBytes(stats_.reserved_bytes.current)));
}

}  // namespace cardless::sim
