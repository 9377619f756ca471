#include "core/launch/scratch.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/plugin/abi.h"
#include "sim/bytes.h"

namespace cardless::launch {
namespace {

constexpr int64_t kLargestKept = 16 * sim::kMiB;

struct Buffer {
  struct alignas(kCardlessVectorBytes) Line {
    std::byte bytes[kCardlessVectorBytes];
  };

  std::unique_ptr<Line[]> lines;
  int64_t bytes = 0;
};

thread_local std::vector<Buffer> buffers;
thread_local size_t taken = 0;

}  // namespace

Scratch::Scratch() : taken_before_(taken) {}

Scratch::~Scratch() {
  for (; taken > taken_before_; --taken) {
    if (buffers[taken - 1].bytes > kLargestKept) buffers[taken - 1] = {};
  }
}

std::byte* Scratch::Take(int64_t bytes) {
  if (taken == buffers.size()) buffers.emplace_back();
  Buffer& buffer = buffers[taken++];
  if (buffer.bytes < bytes) {
    buffer = {std::make_unique_for_overwrite<Buffer::Line[]>(
                  sim::CeilDiv(bytes, kCardlessVectorBytes)),
              bytes};
  }
  return reinterpret_cast<std::byte*>(buffer.lines.get());
}

}  // namespace cardless::launch
