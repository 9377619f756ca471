// The launch record: one unit of queued work, as plain data. It says all that
// the work reads and writes, so that a tool can reason about a queue without
// running it or knowing its kernels.

#ifndef CARDLESS_SIM_LAUNCH_H_
#define CARDLESS_SIM_LAUNCH_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"

namespace cardless::sim {

class Signal;
class ThreadPool;
struct Launch;

// Names one allocation for the life of the process; addresses are reused.
using AllocationId = uint64_t;
inline constexpr AllocationId kHostMemory = 0;

// Identifies a line of the program. The embedding program chooses the numbers.
using Site = int32_t;
inline constexpr Site kNoSite = -1;

// Identifies who is to receive a launch's error. The embedding program chooses
// the numbers.
using Owner = uint32_t;
inline constexpr Owner kAnyOwner = 0;  // Whoever waits for the device next.
inline constexpr Owner kNoOwner = 1;   // No wait returns the error.
inline constexpr Owner kFirstOwner = 2;

using Dims = absl::InlinedVector<int64_t, 4>;

enum class Access : uint8_t {
  kRead,
  kWrite,      // Every element of the view is written, and none is read.
  kReadWrite,  // Also for a view that is written only in part.
  kCaptured,   // No memory: one value, copied into the record at the call.
  kScatter,    // Some elements of the view are written, and none is read.
};

// A strided view that a launch touches, exact to the element.
struct Operand {
  // The first element.
  std::byte* begin() const {
    // Kernels take one type of pointer, and never write a captured value.
    return access == Access::kCaptured ? const_cast<std::byte*>(value) : data;
  }

  Access access = Access::kRead;
  // A CardlessDtype, which the simulator does not interpret.
  uint8_t dtype = 0;
  uint8_t element_bytes = 0;
  // The operand skips the cast to the op's common dtype.
  bool is_unrounded = false;
  AllocationId allocation = kHostMemory;
  union {
    std::byte* data = nullptr;
    std::byte value[8];
  };
  Dims sizes;
  Dims strides;  // In elements.
};

inline bool IsWritten(const Operand& operand) {
  return operand.access != Access::kRead && operand.access != Access::kCaptured;
}

using Operands = absl::InlinedVector<Operand, 4>;

struct AddressRange {
  bool Contains(uintptr_t address) const {
    return address >= begin && address < end;
  }

  uintptr_t begin = 0;
  uintptr_t end = 0;
};

// The memory that one run of a kernel has touched. Each list is sorted.
struct AccessLog {
  std::vector<AddressRange> reads;
  std::vector<AddressRange> writes;
  // It is false until the kernel has run, and if there were too many ranges.
  bool is_complete = false;
};

// Immutable code, shared by every launch that runs it.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual absl::Status Run(const Launch& launch, ThreadPool& pool) const = 0;

  // Whether the machine code was emitted at run time.
  virtual bool generated() const { return false; }
  // Whether the kernel does nothing but write its operands.
  virtual bool is_repeatable() const { return true; }
  // Whether the values that it reads may choose the memory that it touches.
  virtual bool follows_indices() const { return false; }
};

// Where a launch's random numbers are in a generator's sequence.
struct Philox {
  uint64_t seed = 0;
  uint64_t offset = 0;
};

// The kinds of computation that a tool has to tell from the others.
enum class OpKind : uint8_t { kOther, kEqualityTest, kLogicalOr };

struct Launch {
  std::string_view op;  // Has to outlive the launch.
  // It is null if the launch only waits or signals.
  std::shared_ptr<const Kernel> kernel;
  Operands operands;
  int threads = 1;
  Site site = kNoSite;  // It is set only if a tool asks for it.
  std::optional<Philox> philox;

  // The stream parks before this launch until `awaits` has fired.
  std::shared_ptr<Signal> awaits;
  std::shared_ptr<Signal> fires;
  // Host memory that has to last until the launch has run.
  std::shared_ptr<const void> keepalive;

  // Whether it is a copy that the simulator needs and the card would not, as
  // for a fallback.
  bool is_staging = false;
  // Whether a tool repeats it only to see what its results depend on.
  bool is_trial = false;
  // Whether the kernel computes its addresses as it runs. Its operands are then
  // only bounds, and it fills in `log` if a tool has set that.
  bool computes_addresses = false;
  // Whether it may also act beyond its operands, as by following a table of
  // addresses. Such a launch is never repeated or reordered.
  bool has_hidden_effects = false;
  // Whether its writes need no page that the host has not given yet.
  bool takes_no_pages = false;
  std::shared_ptr<AccessLog> log;
  OpKind kind = OpKind::kOther;
  Owner owner = kAnyOwner;
  double matrix_flops = 0;   // Only for estimates.
  uint64_t correlation = 0;  // The profiler's number for the launch.

  // These three are set when the launch is submitted. A stream numbers its
  // launches from 1.
  int device = 0;
  int stream = 0;
  uint64_t sequence = 0;
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_LAUNCH_H_
