// Allocator: its options, statistics, segments and history.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "sim/allocator.h"

namespace cardless::sim {

AllocatorOptions Allocator::options() const {
  const std::scoped_lock lock(mutex_);
  return options_;
}

void Allocator::SetOptions(const AllocatorOptions& options) {
  const std::scoped_lock lock(mutex_);
  options_ = options;
}

MemoryStats Allocator::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void Allocator::ForEachGauge(void (*visit)(Gauge& gauge)) {
  for (auto& by_size : stats_.gauges) {
    for (Gauge& gauge : by_size) visit(gauge);
  }
  visit(stats_.oversize_allocations);
  visit(stats_.oversize_segments);
}

void Allocator::ResetPeaks() {
  const std::scoped_lock lock(mutex_);
  ForEachGauge([](Gauge& gauge) { gauge.peak = gauge.current; });
}

void Allocator::ResetTotals() {
  const std::scoped_lock lock(mutex_);
  ForEachGauge([](Gauge& gauge) { gauge.added = gauge.removed = 0; });
  stats_.retries = stats_.failures = 0;
}

// Each mapped stretch of an expandable segment is reported as a segment.
std::vector<SegmentReport> Allocator::Segments() const {
  const std::scoped_lock lock(mutex_);
  std::vector<SegmentReport> reports;
  for (const Segment& segment : segments_) {
    for (const Block* block = segment.first; block != nullptr;
         block = block->after_) {
      if (block->state_ == BlockState::kUnmapped) continue;
      if (block == segment.first ||
          block->before_->state_ == BlockState::kUnmapped) {
        reports.push_back({segment.stream->id(), segment.pool, segment.is_small,
                           segment.page != 0});
      }
      reports.back().blocks.push_back({block->data_, block->size_,
                                       block->is_free() ? 0 : block->requested_,
                                       block->state_, block->stack_});
    }
  }
  return reports;
}

void Allocator::ForEachUsable(
    absl::FunctionRef<void(const Block&, int64_t bytes)> visit) const {
  const std::scoped_lock lock(mutex_);
  for (const Segment& segment : segments_) {
    for (const Block* block = segment.first; block != nullptr;
         block = block->after_) {
      if (block->state_ == BlockState::kUnmapped) continue;
      if (segment.pool != 0) {
        visit(*block, block->size_);
      } else if (!block->is_free()) {
        visit(*block, block->requested_);
      }
    }
  }
}

void Allocator::KeepHistory(size_t length) {
  const std::scoped_lock lock(mutex_);
  history_length_ = length;
  while (history_.size() > length) history_.pop_front();
}

std::vector<MemoryEvent> Allocator::History() const {
  const std::scoped_lock lock(mutex_);
  return {history_.begin(), history_.end()};
}

void Allocator::Note(const char* action, const Segment& segment,
                     const std::byte* address, int64_t size,
                     const Stack& stack) {
  history_.push_back({action, address, size, segment.stream->id(),
                      std::chrono::system_clock::now(), stack});
  if (history_.size() > history_length_) history_.pop_front();
}

}  // namespace cardless::sim
