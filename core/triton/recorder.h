// Under the sanitizer, a launch runs its programs one by one and records each
// access here. That gives the launch's true reads and writes, and the races
// among its programs.
//
// Two programs race only if their order would change a value. So programs that
// store the same value to one address, as many real kernels do, do not race.

#ifndef CARDLESS_CORE_TRITON_RECORDER_H_
#define CARDLESS_CORE_TRITON_RECORDER_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "core/triton/call.h"
#include "sim/launch.h"

namespace cardless::triton {

// A load, a store or an atomic in the kernel's source.
struct Instruction {
  bool operator==(const Instruction&) const = default;

  int location;
  uint8_t element_bytes;
  bool is_atomic = false;
};

// Who has accessed some memory.
struct Accessor : Instruction {
  bool operator==(const Accessor&) const = default;

  int64_t program;
};

// Disjoint ranges of addresses, each with the first access to it.
class RangeMap {
 public:
  void Add(AddressRange range, const Accessor& accessor);
  void Remove(AddressRange range);
  // Visits the parts of `range` that are in the map.
  void ForEachIn(
      AddressRange range,
      absl::FunctionRef<void(AddressRange, const Accessor&)> visit) const;

  size_t size() const { return entries_.size(); }
  // Returns the ranges in order, with adjacent ones joined.
  std::vector<AddressRange> Ranges() const;

 private:
  struct Entry {
    uintptr_t begin;
    Accessor accessor;
  };

  // The key is the end of the range, so one search finds the first overlap.
  absl::btree_map<uintptr_t, Entry> entries_;
};

class Recorder {
 public:
  struct Race {
    AddressRange range;
    Accessor earlier;
    Accessor later;
    bool earlier_writes;
    bool later_writes;
  };

  void Read(AddressRange range, const Accessor& reader);
  // Call this before `values` are written to the range.
  void Write(AddressRange range, const Accessor& writer,
             const std::byte* values);

  // The first race between each two instructions, in the order of discovery.
  // One with a load is harmless if the program discards what it has read.
  const std::vector<Race>& races() const { return races_; }
  sim::AccessLog Log() const;

 private:
  // Beyond this many ranges, recording stops so as to bound its memory.
  bool is_full() const {
    return read_.size() + written_.size() + changed_.size() > 1 << 22;
  }
  void NoteRace(const Race& race);
  void NoteChanges(AddressRange range, const Accessor& writer,
                   const std::byte* values);

  RangeMap read_;
  RangeMap written_;
  // The elements that a plain store has given a new value.
  RangeMap changed_;
  std::vector<Race> races_;
};

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_RECORDER_H_
