// The grid and the arguments of one launch of a Triton kernel.

#ifndef CARDLESS_CORE_TRITON_CALL_H_
#define CARDLESS_CORE_TRITON_CALL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/plugin/dtype.h"
#include "sim/launch.h"

namespace cardless::triton {

using sim::AddressRange;

// A kernel computes with addresses as integers, because many of them are masked
// and point nowhere.
inline std::byte* ToPointer(uintptr_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(*-no-int-to-ptr)
}

struct Argument {
  uint64_t bits = 0;  // A number in its own dtype, or an address.
  // The memory that a pointer may reach, which is its tensor's whole storage.
  AddressRange storage;
};

struct Call {
  int64_t programs() const { return int64_t{grid[0]} * grid[1] * grid[2]; }

  // Each size is positive, and their product fits an int64.
  std::array<int32_t, 3> grid;
  absl::InlinedVector<Argument, 8> arguments;
  // The memory that a computed or loaded address may reach, sorted by address.
  std::vector<AddressRange> reachable;
};

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_CALL_H_
