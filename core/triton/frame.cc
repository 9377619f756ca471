#include "core/triton/frame.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/hash/hash.h"

namespace cardless::triton {
namespace {

// Repeated, these bytes give a modest, a high and a low finite number in each
// signed dtype.
std::byte PatternOf(Poison poison) {
  constexpr uint8_t kPatterns[] = {0x38, 0x70, 0xF0};
  return std::byte{kPatterns[static_cast<int>(poison)]};
}

}  // namespace

void Trial::Disturb(int location, uintptr_t address, std::byte* values,
                    size_t bytes) {
  const uintptr_t begin = std::max(address, raced.begin);
  const uintptr_t end = std::min(address + bytes, raced.end);
  if (location != raced_location || begin >= end) return;
  has_read_raced = true;
  std::fill(values + (begin - address), values + (end - address),
            poison == Poison::kOne ? std::byte{0} : PatternOf(poison));
}

void Trial::Hash(uintptr_t address, const std::byte* values, size_t bytes) {
  digest = absl::HashOf(
      digest, address,
      std::string_view(reinterpret_cast<const char*>(values), bytes));
}

void Frame::Fail(int location, absl::Status status) {
  if (fault.status.ok()) fault = {std::move(status), location};
  next = kStop;
}

void Frame::AwaitTurn() const {
  if (ended_programs == nullptr) return;
  while (ended_programs->load(std::memory_order_acquire) < index)
    std::this_thread::yield();
}

void Frame::NotePoll(int location, uintptr_t address) {
  constexpr int64_t kMostPolls = int64_t{1} << 24;
  polls = address == std::exchange(polled, address) ? polls + 1 : 0;
  if (polls < kMostPolls) return;
  Fail(
      location,
      absl::UnimplementedError(
          "it keeps polling one address, which no earlier program has set. "
          "cardless runs atomics in the order of the programs, so it cannot "
          "run a kernel that waits for a later program or for another launch"));
}

void Frame::ReadStray(int location, Dtype dtype, std::byte* element,
                      absl::FunctionRef<std::string()> describe) {
  if (next == kStop) return;
  const int step = next - 1;
  std::memset(element, 0, SizeOf(dtype));
  if (trial == nullptr) {
    if (strays.empty()) memory_at_stray.assign(memory, memory + memory_bytes);
    if (std::ranges::count(strays, step, &Stray::step) == 0)
      strays.push_back({step, location, describe()});
  } else if (trial->poisoned_step == step) {
    std::fill_n(element, SizeOf(dtype), PatternOf(trial->poison));
    if (trial->poison != Poison::kOne && dtype != kCardlessBool) return;
    VisitDtype(dtype, [&]<typename T>() {
      const T one = CastElement<T>(1);
      std::memcpy(element, &one, sizeof one);
    });
  }
}

}  // namespace cardless::triton
