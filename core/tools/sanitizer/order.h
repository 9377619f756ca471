// Tracks the happens-before relation with vector clocks. Only what the program
// asks for orders anything: how far a stream happens to have run does not.

#ifndef CARDLESS_CORE_TOOLS_SANITIZER_ORDER_H_
#define CARDLESS_CORE_TOOLS_SANITIZER_ORDER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>

#include "absl/container/flat_hash_map.h"
#include "sim/launch.h"
#include "sim/stream.h"

namespace cardless::tools::sanitizer {

// Identifies a launch by its stream's index in every clock, and its sequence
// number.
struct Moment {
  bool IsIn(const sim::VectorClock& clock) const {
    return stream < clock.size() && sequence <= clock[stream];
  }

  size_t stream;
  uint64_t sequence;
};

inline void Join(sim::VectorClock& clock, const sim::VectorClock& other) {
  if (clock.size() < other.size()) clock.resize(other.size());
  for (size_t i = 0; i < other.size(); ++i)
    clock[i] = std::max(clock[i], other[i]);
}

class Order {
 public:
  // What the host has waited for. Every later launch is ordered after it too.
  const sim::VectorClock& host() const { return host_; }
  // Gives the stream's clock: the launches that are ordered before its next
  // one.
  const sim::VectorClock& Of(const sim::Stream& stream) {
    return clocks_[PlaceOf(stream)];
  }

  Moment Append(const sim::Stream& stream, const sim::Launch& launch) {
    const size_t place = PlaceOf(stream);
    sim::VectorClock& clock = clocks_[place];
    Join(clock, host_);
    if (launch.awaits != nullptr) Join(clock, launch.awaits->causes);
    clock[place] = launch.sequence;
    if (launch.fires != nullptr) launch.fires->causes = clock;
    return {place, launch.sequence};
  }

  void HostSaw(const sim::VectorClock& clock) { Join(host_, clock); }
  void HostSawDevice(int device) {
    for (const auto& [stream, place] : places_) {
      if (stream->device() == device) HostSaw(clocks_[place]);
    }
  }

 private:
  size_t PlaceOf(const sim::Stream& stream) {
    const auto [entry, is_new] = places_.try_emplace(&stream, clocks_.size());
    if (is_new) clocks_.emplace_back(clocks_.size() + 1);
    return entry->second;
  }

  absl::flat_hash_map<const sim::Stream*, size_t> places_;
  std::deque<sim::VectorClock> clocks_;
  sim::VectorClock host_;
};

}  // namespace cardless::tools::sanitizer

#endif  // CARDLESS_CORE_TOOLS_SANITIZER_ORDER_H_
