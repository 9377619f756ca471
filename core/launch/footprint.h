// Describes the memory that a launch touches. It goes by address, since the
// block of one tensor is handed to the next while launches on both are still
// queued.

#ifndef CARDLESS_CORE_LAUNCH_FOOTPRINT_H_
#define CARDLESS_CORE_LAUNCH_FOOTPRINT_H_

#include <cstddef>
#include <cstdint>

#include "sim/launch.h"

namespace cardless::launch {

inline bool IsCaptured(const sim::Operand& operand) {
  return operand.access == sim::Access::kCaptured;
}

using sim::IsWritten;

// Whether the two have the same bytes in the same order.
inline bool IsSameView(const sim::Operand& a, const sim::Operand& b) {
  return !IsCaptured(a) && !IsCaptured(b) && a.data == b.data &&
         a.element_bytes == b.element_bytes && a.sizes == b.sizes &&
         a.strides == b.strides;
}

// The addresses from the first byte of a view to its last, gaps included.
struct Footprint {
  explicit Footprint(const sim::Operand& operand) {
    if (IsCaptured(operand)) return;
    int64_t elements = 1;
    for (size_t dim = 0; dim < operand.sizes.size(); ++dim) {
      if (operand.sizes[dim] == 0) return;
      elements += (operand.sizes[dim] - 1) * operand.strides[dim];
    }
    begin = reinterpret_cast<intptr_t>(operand.data);
    end = begin + elements * operand.element_bytes;
  }

  int64_t bytes() const { return end - begin; }
  bool Overlaps(const Footprint& other) const {
    return begin < other.end && other.begin < end;
  }

  intptr_t begin = 0;
  intptr_t end = 0;
};

// Whether the order of the two accesses may matter.
inline bool Conflict(const sim::Operand& a, const sim::Operand& b) {
  return (IsWritten(a) || IsWritten(b)) && Footprint(a).Overlaps(Footprint(b));
}

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_FOOTPRINT_H_
