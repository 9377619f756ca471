// Allocator: taking memory from the device, and giving it back.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "sim/allocator.h"
#include "sim/bytes.h"
#include "sim/host_memory.h"
#include "sim/pages.h"
#include "sim/vendor.h"

namespace cardless::sim {
namespace {

constexpr int64_t kSmallSegment = 2 * kMiB;
// From this size on, a block has a segment to itself.
constexpr int64_t kLoneBlock = 10 * kMiB;

std::shared_ptr<std::byte> AskUser(const Pool& pool, int64_t size,
                                   Stream* stream) {
  const int device = stream->device();
  auto* memory = static_cast<std::byte*>(pool.allocate(size, device, stream));
  if (memory == nullptr) return nullptr;
  return {memory, [=, free = pool.free](std::byte*) {
            free(memory, size, device, stream);
          }};
}

}  // namespace

absl::Status Allocator::CheckRoom(int64_t bytes) const {
  const auto allowed =
      static_cast<int64_t>(options_.fraction * static_cast<double>(capacity_));
  const int64_t reserved = stats_.current(MemoryStats::kReservedBytes);
  if (bytes <= allowed - reserved) return absl::OkStatus();
  const std::string limit =
      allowed < capacity_ ? FormatBytes(allowed) + " allowed; " : "";
  const int64_t allocated = stats_.current(MemoryStats::kAllocatedBytes);
  return absl::ResourceExhaustedError(absl::StrReplaceAll(
      options_.vendor->messages.out_of_memory,
      {{"{request}", FormatBytes(bytes)},
       {"{device}", std::to_string(device_)},
       {"{capacity}", FormatBytes(capacity_)},
       {"{free}", FormatBytes(capacity_ - reserved)},
       {"{allocated}", FormatBytes(allocated)},
       {"{active}", FormatBytes(stats_.current(MemoryStats::kActiveBytes))},
       {"{reserved}", FormatBytes(reserved)},
       {"{unallocated}", FormatBytes(reserved - allocated)},
       {"{limit}", limit}}));
}

// Gives a block of new memory, which is not in the index.
absl::StatusOr<Block*> Allocator::Reserve(Request& request) {
  if (request.size > capacity_) return CheckRoom(request.size);
  if (static_cast<double>(stats_.current(MemoryStats::kReservedBytes)) >
      options_.collection_threshold * options_.fraction *
          static_cast<double>(capacity_)) {
    ReleaseCache();
  }
  int64_t size = request.size;
  if (options_.caches) {
    if (options_.expandable && request.pool.allocate == nullptr)
      return Expand(request);
    size = request.kind.is_small ? kSmallSegment
           : size < kLoneBlock   ? options_.large_segment
                                 : RoundUp(size, kHugePage);
  }
  ABSL_RETURN_IF_ERROR(CheckRoom(size));
  ABSL_ASSIGN_OR_RETURN(Block * block,
                        NewSegment(request, size, BlockState::kCached));
  Count(MemoryStats::kSegments, request.kind, 1);
  if (size >= options_.max_split) stats_.oversize_segments.Add(1);
  CountReserved("segment_alloc", *block, 1, request.stack);
  return block;
}

absl::StatusOr<Block*> Allocator::NewSegment(const Request& request,
                                             int64_t size, BlockState state) {
  const bool is_users = request.pool.allocate != nullptr;
  std::shared_ptr<std::byte> memory =
      is_users ? AskUser(request.pool, size, request.kind.stream)
               : MapPages(size);
  if (memory == nullptr && is_users) {
    return absl::ResourceExhaustedError(
        absl::StrFormat("%s out of memory. The simulated card has room for %s "
                        "more, but the pluggable allocator returned null.",
                        options_.vendor->card, FormatBytes(size)));
  }
  if (memory == nullptr) {
    return HostOutOfMemory(absl::StrFormat(
        "it refused to map %s. Check `ulimit -v` and vm.overcommit_memory",
        FormatBytes(size)));
  }
  Segment& segment = segments_.emplace_back(request.kind);
  segment.memory = memory;
  segment.bytes = size;
  segment.is_users = is_users;
  return segment.first = NewBlock(segment, memory.get(), size, state);
}

// Finds the first stretch of free blocks that is long enough, and maps the
// pages that it lacks.
absl::StatusOr<Block*> Allocator::Expand(Request& request) {
  Segment& kind = request.kind;
  const auto find_stretch = [&]() -> Block* {
    for (const Segment& segment : segments_) {
      if (segment.page == 0 || segment.kind() != kind.kind()) continue;
      Block* start = nullptr;
      for (Block* block = segment.first; block != nullptr;
           block = block->after_) {
        if (!block->is_free() || start == nullptr)
          start = block->is_free() ? block : nullptr;
        if (start != nullptr &&
            block->data_ + block->size_ - start->data_ >= request.size)
          return start;
      }
    }
    return nullptr;
  };
  Block* start = find_stretch();
  if (start == nullptr) {
    const int64_t page =
        kind.is_small ? kSmallSegment : options_.expandable_page();
    ABSL_RETURN_IF_ERROR(CheckRoom(RoundUp(request.size, page)));
    ABSL_ASSIGN_OR_RETURN(
        start, NewSegment(request, RoundUp(capacity_ + capacity_ / 8, page),
                          BlockState::kUnmapped));
    start->segment_->page = page;
  }

  const std::byte* end = start->data_ + request.size;
  const auto lacking = [&](const Block* block) {
    return std::min(block->size_,
                    RoundUp(end - block->data_, block->segment_->page));
  };
  std::vector<Block*> gaps;
  int64_t bytes = 0;
  for (Block* block = start; block != nullptr && block->data_ < end;
       block = block->after_) {
    if (block->state_ != BlockState::kUnmapped) continue;
    gaps.push_back(block);
    bytes += lacking(block);
  }
  ABSL_RETURN_IF_ERROR(CheckRoom(bytes));
  for (Block* gap : gaps) {
    if (lacking(gap) < gap->size_) CutOff(gap, lacking(gap));
    CountReserved("segment_map", *gap, 1, request.stack);
    Settle(gap, BlockState::kCached);
  }
  Index(start, -1);
  return start;
}

void Allocator::EmptyCache(std::optional<int64_t> pool) {
  const std::scoped_lock lock(mutex_);
  ReuseFinishedFrees();
  ReleaseCache(pool);
}

void Allocator::RetainPool(int64_t pool, bool retained) {
  const std::scoped_lock lock(mutex_);
  retained ? void(retained_pools_.insert(pool))
           : void(retained_pools_.extract(pool));
}

std::shared_ptr<const void> Allocator::MemoryAt(
    const std::byte* address) const {
  const std::scoped_lock lock(mutex_);
  for (const Segment& segment : segments_) {
    const std::byte* first = segment.memory.get();
    if (address >= first && address < first + segment.bytes)
      return segment.memory;
  }
  return nullptr;
}

void Allocator::ReturnCachedPages() {
  const std::scoped_lock lock(mutex_);
  ReuseFinishedFrees();
  if (!scheduler_.IsIdle()) return;
  for (const Block* block : ReleasableBlocks()) {
    void* first = block->data_;
    size_t bytes = block->size_;
    if (!block->segment_->is_users &&
        std::align(kHugePage, kHugePage, first, bytes) != nullptr)
      DiscardPages(static_cast<std::byte*>(first),
                   static_cast<int64_t>(bytes) / kHugePage * kHugePage);
  }
}

std::vector<Block*> Allocator::ReleasableBlocks() const {
  std::vector<Block*> blocks(cached_.begin(), cached_.end());
  if (latest_cached_ != nullptr) blocks.push_back(latest_cached_);
  std::erase_if(blocks, [&](const Block* block) {
    return retained_pools_.contains(block->segment_->pool);
  });
  return blocks;
}

void Allocator::ReleaseCache(std::optional<int64_t> pool) {
  for (Block* block : ReleasableBlocks()) {
    const Segment& segment = *block->segment_;
    if (pool.has_value() && segment.pool != *pool) continue;
    if (segment.page != 0) {
      ReleasePages(block);
    } else if (block->is_whole_segment()) {
      Index(block, -1);
      ReleaseSegment(block);
    }
  }
}

void Allocator::ReleaseSegment(Block* block) {
  const Segment* segment = block->segment_;
  if (segment->page == 0) Count(MemoryStats::kSegments, *segment, -1);
  if (block->size_ >= options_.max_split &&
      stats_.oversize_segments.current > 0)
    stats_.oversize_segments.Add(-1);
  CountReserved("segment_free", *block, -1);
  // Queued launches may still use the segment.
  scheduler_.KeepUntilDrained(segment->memory);
  spare_blocks_.push_back(block);
  segments_.remove_if([&](const Segment& other) { return &other == segment; });
}

// Unmaps the whole pages within a cached block.
void Allocator::ReleasePages(Block* block) {
  const Segment& segment = *block->segment_;
  const int64_t offset = block->data_ - segment.memory.get();
  const int64_t head = RoundUp(offset, segment.page) - offset;
  const int64_t size = (block->size_ - head) / segment.page * segment.page;
  if (size <= 0) return;
  Index(block, -1);
  if (head > 0) {
    block = CutOff(block, head);
    Index(block->before_, 1);
  }
  if (size < block->size_) Index(CutOff(block, size), 1);
  CountReserved("segment_unmap", *block, -1);
  // The host gets the pages back only if no queued launch can want them.
  if (scheduler_.IsIdle()) DiscardPages(block->data_, size);
  Settle(block, BlockState::kUnmapped);
}

void Allocator::CountReserved(const char* action, const Block& block,
                              int64_t sign, const Stack& stack) {
  Count(MemoryStats::kReservedBytes, *block.segment_, sign * block.size_);
  Note(action, *block.segment_, block.data_, block.size_, stack);
}

}  // namespace cardless::sim
