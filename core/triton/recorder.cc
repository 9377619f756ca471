#include "core/triton/recorder.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <vector>

namespace cardless::triton {

void RangeMap::Add(AddressRange range, const Accessor& accessor) {
  auto next = entries_.upper_bound(range.begin);
  while (range.begin < range.end) {
    const uintptr_t gap_end = next == entries_.end()
                                  ? range.end
                                  : std::min(next->second.begin, range.end);
    if (range.begin < gap_end) {
      Entry entry = {range.begin, accessor};
      if (next != entries_.begin()) {
        const auto before = std::prev(next);
        if (before->first == range.begin &&
            before->second.accessor == accessor) {
          entry.begin = before->second.begin;
          next = entries_.erase(before);
        }
      }
      next = entries_.insert(next, {gap_end, entry});
    }
    range.begin = (next++)->first;
  }
}

void RangeMap::Remove(AddressRange range) {
  for (auto next = entries_.upper_bound(range.begin);
       next != entries_.end() && next->second.begin < range.end;
       next = entries_.upper_bound(range.begin)) {
    const Entry entry = next->second;
    if (next->first > range.end) {
      next->second.begin = range.end;
    } else {
      entries_.erase(next);
    }
    if (entry.begin < range.begin) entries_.insert({range.begin, entry});
  }
}

void RangeMap::ForEachIn(
    AddressRange range,
    absl::FunctionRef<void(AddressRange, const Accessor&)> visit) const {
  for (auto next = entries_.upper_bound(range.begin);
       next != entries_.end() && next->second.begin < range.end; ++next) {
    visit({std::max(range.begin, next->second.begin),
           std::min(range.end, next->first)},
          next->second.accessor);
  }
}

std::vector<AddressRange> RangeMap::Ranges() const {
  std::vector<AddressRange> ranges;
  for (const auto& [end, entry] : entries_) {
    if (ranges.empty() || ranges.back().end != entry.begin)
      ranges.push_back({entry.begin});
    ranges.back().end = end;
  }
  return ranges;
}

void Recorder::NoteRace(const Race& race) {
  const auto is_alike = [&](const Race& known) {
    return known.earlier.location == race.earlier.location &&
           known.later.location == race.later.location &&
           known.earlier_writes == race.earlier_writes &&
           known.later_writes == race.later_writes;
  };
  if (std::ranges::none_of(races_, is_alike)) races_.push_back(race);
}

void Recorder::Read(AddressRange range, const Accessor& reader) {
  if (is_full()) return;
  changed_.ForEachIn(range, [&](AddressRange part, const Accessor& writer) {
    if (writer.program != reader.program)
      NoteRace({part, writer, reader, true, false});
  });
  read_.Add(range, reader);
}

void Recorder::Write(AddressRange range, const Accessor& writer,
                     const std::byte* values) {
  if (is_full()) return;
  const auto first_change = [&](AddressRange part) {
    const std::byte* old = ToPointer(part.begin);
    return reinterpret_cast<uintptr_t>(
        std::mismatch(old, old + (part.end - part.begin),
                      values + (part.begin - range.begin))
            .first);
  };
  const auto check = [&](const RangeMap& map, bool earlier_writes) {
    map.ForEachIn(range, [&](AddressRange part, const Accessor& earlier) {
      if (earlier.program == writer.program ||
          (earlier.is_atomic && writer.is_atomic)) {
        return;
      }
      part.begin = first_change(part);
      if (part.begin < part.end)
        NoteRace({part, earlier, writer, earlier_writes, true});
    });
  };
  check(written_, /*earlier_writes=*/true);
  // Peeking at a value that others update atomically is a common shortcut.
  if (!writer.is_atomic) {
    check(read_, /*earlier_writes=*/false);
    // From here on the program reads its own values, whichever program ran
    // first.
    changed_.Remove(range);
    NoteChanges(range, writer, values);
  }
  written_.Add(range, writer);
}

void Recorder::NoteChanges(AddressRange range, const Accessor& writer,
                           const std::byte* values) {
  const size_t size = writer.element_bytes;
  const auto differs = [&](uintptr_t address) {
    return std::memcmp(ToPointer(address), values + (address - range.begin),
                       size) != 0;
  };
  for (uintptr_t end = range.begin; end < range.end; end += size) {
    const uintptr_t begin = end;
    while (end < range.end && differs(end)) end += size;
    if (begin < end) changed_.Add({begin, end}, writer);
  }
}

sim::AccessLog Recorder::Log() const {
  return {read_.Ranges(), written_.Ranges(), !is_full()};
}

}  // namespace cardless::triton
