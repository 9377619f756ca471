// What an allocator reports about itself: statistics, its segments and a
// history.

#ifndef CARDLESS_SIM_MEMORY_REPORT_H_
#define CARDLESS_SIM_MEMORY_REPORT_H_

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace cardless::sim {

struct Gauge {
  void Add(int64_t amount) {
    current += amount;
    peak = std::max(peak, current);
    (amount > 0 ? added : removed) += std::abs(amount);
  }

  int64_t current = 0;
  int64_t peak = 0;
  int64_t added = 0;
  int64_t removed = 0;
};

struct MemoryStats {
  enum Measure : uint8_t {
    kAllocations,  // Held by the program.
    kAllocatedBytes,
    kRequestedBytes,  // Before rounding.
    kActiveBlocks,    // Allocations, and frees that wait for other streams.
    kActiveBytes,
    kSegments,  // Taken from the device, cached blocks included.
    kReservedBytes,
    kSplitBlocks,  // Cached, but in a segment that cannot be given back.
    kSplitBytes,
    kMeasures,
  };
  enum Size : uint8_t { kAll, kSmall, kLarge, kSizes };

  int64_t current(Measure measure) const {
    return gauges[measure][kAll].current;
  }

  std::array<std::array<Gauge, kSizes>, kMeasures> gauges;
  Gauge oversize_allocations;
  Gauge oversize_segments;
  int64_t retries = 0;  // How often the cache was given back to make room.
  int64_t failures = 0;
};

// Where the program was, innermost frame first.
struct Frame {
  std::string file;
  int line;
  std::string function;
};
using Stack = std::shared_ptr<const std::vector<Frame>>;

enum class BlockState : uint8_t {
  kAllocated,
  kAwaitingFree,
  kCached,
  kUnmapped
};

struct SegmentReport {
  struct Block {
    const std::byte* address;
    int64_t size;
    int64_t requested;
    BlockState state;
    Stack stack;
  };

  int stream;
  int64_t pool;
  bool is_small;
  bool is_expandable;
  std::vector<Block> blocks;
};

struct MemoryEvent {
  const char* action;  // As PyTorch's snapshots name it.
  const std::byte* address;
  int64_t size;
  int stream;
  std::chrono::system_clock::time_point time;
  Stack stack;
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_MEMORY_REPORT_H_
