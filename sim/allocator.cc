// Allocator: finding, splitting and merging blocks.

#include "sim/allocator.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "sim/bytes.h"

namespace cardless::sim {
namespace {

constexpr int64_t kBlockRounding = 512;
constexpr int64_t kLargestSmallBlock = kMiB;

AllocationId NewAllocationId() {
  static std::atomic<AllocationId> last = kHostMemory;
  return ++last;
}

}  // namespace

bool Allocator::BestFit::operator()(const Block* a, const Block* b) const {
  if (a->segment_ != b->segment_ && a->segment_->kind() != b->segment_->kind())
    return a->segment_->kind() < b->segment_->kind();
  return std::tie(a->size_, a->data_) < std::tie(b->size_, b->data_);
}

Allocator::Allocator(Scheduler& scheduler, int device, int64_t capacity)
    : scheduler_(scheduler), device_(device), capacity_(capacity) {}

int64_t Allocator::RoundSize(int64_t bytes) const {
  // Such a request fails anyway, and rounding it might overflow.
  if (bytes > capacity_) return bytes;
  int64_t step = kBlockRounding;
  const auto steps = options_.rounding_steps.upper_bound(bytes);
  if (steps != options_.rounding_steps.end() && steps->second > 1) {
    const auto power =
        static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)));
    step = std::max(step, power / steps->second);
  }
  return RoundUp(std::max<int64_t>(bytes, 1), step);
}

absl::StatusOr<Block*> Allocator::Allocate(int64_t bytes, Stream& stream,
                                           const Pool& pool,
                                           const Stack& stack) {
  std::unique_lock lock(mutex_);
  const int64_t size = RoundSize(bytes);
  Request request = {
      size, pool, stack, {this, pool.id, &stream, size <= kLargestSmallBlock}};
  if (!deferred_.empty()) ReuseFinishedFrees();

  absl::StatusOr<Block*> found = TakeCached(request);
  if (*found == nullptr) found = Reserve(request);
  if (!found.ok()) {
    ++stats_.retries;
    ABSL_RETURN_IF_ERROR(AwaitDeferredFrees(lock));
    ReleaseCache();
    found = TakeCached(request);
    if (*found == nullptr) found = Reserve(request);
  }
  if (!found.ok()) {
    ++stats_.failures;
    Note("oom", request.kind, nullptr, size, stack);
    return found;
  }

  Block* block = *found;
  const Segment& segment = *block->segment_;
  block->state_ = BlockState::kAllocated;
  block->is_oversize_ = size >= options_.max_split;
  const int64_t spare = block->size_ - size;
  if (segment.is_small || segment.page != 0
          ? spare > 0
          : spare > kLargestSmallBlock && !block->is_oversize_) {
    Settle(CutOff(block, size), BlockState::kCached);
  }
  block->id_ = NewAllocationId();
  block->requested_ = bytes;
  block->stack_ = stack;
  Count(MemoryStats::kAllocations, segment, 1);
  Count(MemoryStats::kAllocatedBytes, segment, block->size_);
  Count(MemoryStats::kRequestedBytes, segment, bytes);
  Count(MemoryStats::kActiveBlocks, segment, 1);
  Count(MemoryStats::kActiveBytes, segment, block->size_);
  if (block->is_oversize_) stats_.oversize_allocations.Add(1);
  if (history_length_ > 0) Note("alloc", segment, block->data_, bytes, stack);
  return block;
}

void Allocator::Free(Block* block, const Stack& stack) {
  const std::scoped_lock lock(mutex_);
  const Segment& segment = *block->segment_;
  Count(MemoryStats::kAllocations, segment, -1);
  Count(MemoryStats::kAllocatedBytes, segment, -block->size_);
  if (block->is_oversize_) stats_.oversize_allocations.Add(-1);
  if (history_length_ > 0)
    Note("free_requested", segment, block->data_, block->requested_, stack);
  if (block->requested_ >= kLeastNotedBytes)
    scheduler_.NoteFree(*segment.stream, block->id_);
  if (block->other_users_.empty()) return Reuse(block);

  block->state_ = BlockState::kAwaitingFree;
  DeferredFree& free = deferred_.emplace_back(DeferredFree{block});
  for (Stream* user : std::exchange(block->other_users_, {})) {
    free.users_done.push_back(scheduler_.Record(*user));
  }
}

void Allocator::RecordUse(Block* block, Stream& stream) {
  const std::scoped_lock lock(mutex_);
  if (&stream != block->segment_->stream &&
      std::ranges::count(block->other_users_, &stream) == 0) {
    block->other_users_.push_back(&stream);
  }
}

void Allocator::ForgetUse(Block* block, Stream& stream) {
  const std::scoped_lock lock(mutex_);
  std::erase(block->other_users_, &stream);
}

std::vector<Stream*> Allocator::UsersOf(const Block& block) const {
  const std::scoped_lock lock(mutex_);
  std::vector<Stream*> users = block.other_users_;
  users.push_back(block.segment_->stream);
  return users;
}

Block* Allocator::TakeCached(Request& request) {
  Block wanted;
  wanted.segment_ = &request.kind;
  wanted.size_ = request.size;
  const auto found = cached_.lower_bound(&wanted);
  Block* block = found == cached_.end() ? nullptr : *found;
  if (latest_cached_ != nullptr && !BestFit()(latest_cached_, &wanted) &&
      (block == nullptr || BestFit()(latest_cached_, block))) {
    block = latest_cached_;
  }
  if (block == nullptr || block->segment_->kind() != request.kind.kind())
    return nullptr;
  const int64_t too_large = request.size < options_.max_split
                                ? options_.max_split
                                : request.size + options_.max_unsplit_waste;
  if (block->size_ >= too_large && block->segment_->page == 0) return nullptr;
  Index(block, -1);
  return block;
}

void Allocator::Reuse(Block* block) {
  const Segment& segment = *block->segment_;
  Count(MemoryStats::kRequestedBytes, segment, -block->requested_);
  Count(MemoryStats::kActiveBlocks, segment, -1);
  Count(MemoryStats::kActiveBytes, segment, -block->size_);
  if (history_length_ > 0)
    Note("free_completed", segment, block->data_, block->requested_,
         block->stack_);
  block->stack_ = nullptr;
  if (!options_.caches && block->is_whole_segment())
    return ReleaseSegment(block);
  Settle(block, BlockState::kCached);
}

void Allocator::ReuseFinishedFrees() {
  std::erase_if(deferred_, [&](const DeferredFree& free) {
    const bool finished = std::ranges::all_of(free.users_done, &Signal::fired);
    if (finished) Reuse(free.block);
    return finished;
  });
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
  ReuseFinishedFrees();
  return absl::OkStatus();
}

Block* Allocator::NewBlock(Segment& segment, std::byte* data, int64_t size,
                           BlockState state) {
  if (spare_blocks_.empty()) spare_blocks_.push_back(&blocks_.emplace_back());
  Block* block = spare_blocks_.back();
  spare_blocks_.pop_back();
  block->segment_ = &segment;
  block->data_ = data;
  block->size_ = size;
  block->state_ = state;
  block->before_ = block->after_ = nullptr;
  return block;
}

// Splits a block that is not in the index, and returns what follows its first
// `kept` bytes.
Block* Allocator::CutOff(Block* block, int64_t kept) {
  Block* rest = NewBlock(*block->segment_, block->data_ + kept,
                         block->size_ - kept, block->state_);
  rest->before_ = block;
  rest->after_ = std::exchange(block->after_, rest);
  if (rest->after_ != nullptr) rest->after_->before_ = rest;
  block->size_ = kept;
  return rest;
}

// Makes a block that is not in the index cached or unmapped, and merges it with
// neighbours in the same state.
void Allocator::Settle(Block* block, BlockState state) {
  block->state_ = state;
  for (Block* neighbour : {block->after_, block->before_}) {
    if (neighbour == nullptr || neighbour->state_ != state) continue;
    if (state == BlockState::kCached) Index(neighbour, -1);
    if (neighbour == block->before_) std::swap(block, neighbour);
    block->size_ += neighbour->size_;
    block->after_ = neighbour->after_;
    if (block->after_ != nullptr) block->after_->before_ = block;
    spare_blocks_.push_back(neighbour);
  }
  if (state == BlockState::kCached) Index(block, 1);
}

// Adds a block to the index of cached ones, or with a sign of -1 removes it.
void Allocator::Index(Block* block, int64_t sign) {
  if (sign > 0) {
    if (latest_cached_ != nullptr) cached_.insert(latest_cached_);
    latest_cached_ = block;
  } else if (block == latest_cached_) {
    latest_cached_ = nullptr;
  } else {
    cached_.erase(block);
  }
  const Segment& segment = *block->segment_;
  if (block->is_whole_segment() || segment.page != 0) return;
  Count(MemoryStats::kSplitBlocks, segment, sign);
  Count(MemoryStats::kSplitBytes, segment, sign * block->size_);
}

}  // namespace cardless::sim
