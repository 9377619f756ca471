// The state of one running program, which is one point of a kernel's grid.

#ifndef CARDLESS_CORE_TRITON_FRAME_H_
#define CARDLESS_CORE_TRITON_FRAME_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/triton/call.h"
#include "core/triton/description.h"
#include "core/triton/functions.h"
#include "core/triton/recorder.h"
#include "sim/thread_pool.h"

namespace cardless::triton {

struct Frame;

// A kernel is a list of steps, each of which works on whole tiles.
using Step = std::function<void(Frame&)>;

// What went wrong, and where. `location` indexes the module's locations.
struct Fault {
  absl::Status status;
  int location = 0;
};

// A read outside a tensor or a tile.
struct Stray {
  int step;
  int location;
  std::string description;
};

// The values that a trial puts in place of those that a program should not
// have read. A maximum or a comparison may notice only an extreme one. None is
// infinite or NaN, since kernels also discard a value by multiplying it by 0.
enum class Poison : uint8_t { kOne, kHigh, kLow };
inline constexpr std::array kPoisons = {Poison::kOne, Poison::kHigh,
                                        Poison::kLow};

// A repeat of a program that changes no memory, and only hashes what it would
// have written.
struct Trial {
  void Hash(uintptr_t address, const std::byte* values, size_t bytes);
  // Replaces what a load has read from `raced`. It does not know the dtype, so
  // it gives zeros for Poison::kOne.
  void Disturb(int location, uintptr_t address, std::byte* values,
               size_t bytes);

  Poison poison = Poison::kOne;
  // The step whose stray reads give the poison. All others give zeros.
  int poisoned_step = -1;
  // The load at this location reads the poison from the range `raced`.
  int raced_location = -1;
  AddressRange raced = {};
  bool has_read_raced = false;
  uint64_t digest = 0;
};

struct Frame {
  static constexpr int kStop = std::numeric_limits<int>::max();

  template <typename T>
  T& At(int64_t offset) const {
    return *reinterpret_cast<T*>(memory + offset);
  }

  void Run(const std::vector<Step>& steps) {
    const auto end = static_cast<int>(steps.size());
    while (next < end) steps[next++](*this);
  }

  void JumpBack(int step) {
    next = ++iterations < most_iterations ? step : kStop;
  }

  // Ends the program. Only its first fault is kept.
  void Fail(int location, absl::Status status);

  // Waits until every earlier program has ended. Atomics and printing call
  // this, so that they happen in the order of the programs on any number of
  // threads.
  void AwaitTurn() const;

  // Notes an atomic or a volatile load that left `address` as it was. Fails if
  // the program keeps doing nothing else, since it then waits for a program
  // that cannot start.
  void NotePoll(int location, uintptr_t address);

  // Notes a stray read by the current step, and sets `element` to what it
  // gives. The step's inputs must still be intact.
  void ReadStray(int location, Dtype dtype, std::byte* element,
                 absl::FunctionRef<std::string()> describe);

  // These two access tensors' memory, whose bounds the caller has checked.
  void Read(Instruction reader, uintptr_t address, std::byte* to,
            size_t bytes) const {
    if (recorder != nullptr)
      recorder->Read({address, address + bytes}, {reader, index});
    Copy(functions.load, to, ToPointer(address), bytes);
    if (trial != nullptr) trial->Disturb(reader.location, address, to, bytes);
  }
  void Write(Instruction writer, uintptr_t address, const std::byte* from,
             size_t bytes) const {
    if (trial != nullptr) return trial->Hash(address, from, bytes);
    if (recorder != nullptr)
      recorder->Write({address, address + bytes}, {writer, index}, from);
    Copy(functions.store, ToPointer(address), from, bytes);
  }
  // The size of one element is a constant, and so its copy is inlined.
  static void Copy(Functions::Copy* copy_row, std::byte* to,
                   const std::byte* from, size_t bytes) {
    __builtin_constant_p(bytes) ? void(std::memcpy(to, from, bytes))
                                : copy_row(to, from, bytes);
  }

  // What all programs of a launch share.
  const Call& call;
  const Description& description;
  const Functions& functions;
  sim::ThreadPool& pool;
  const int dot_threads;
  const std::atomic<int64_t>* const ended_programs;  // Null if unordered.
  const int64_t memory_bytes;
  Recorder* recorder;  // It is set under the sanitizer.

  std::byte* memory;  // It holds the tiles.
  int next = 0;       // The index of the next step.
  int64_t index = 0;  // The program's place in the order of all programs.
  std::array<int32_t, 3> ids = {};
  int64_t iterations = 0;
  int64_t most_iterations = std::numeric_limits<int64_t>::max();
  uintptr_t polled = 0;
  int64_t polls = 0;
  Fault fault;
  Trial* trial = nullptr;
  // The first stray read of each step, and `memory` at the first of them all.
  std::vector<Stray> strays;
  std::vector<std::byte> memory_at_stray;
};

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_FRAME_H_
