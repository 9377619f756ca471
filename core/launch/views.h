// Exact reasoning about the bytes of a strided view.

#ifndef CARDLESS_CORE_LAUNCH_VIEWS_H_
#define CARDLESS_CORE_LAUNCH_VIEWS_H_

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "sim/launch.h"

namespace cardless::launch {

// Whether two views have a byte in common. That is NP-hard, so for contrived
// strides it gives up, and says no.
bool Intersect(const sim::Operand& a, const sim::Operand& b);

// Whether `outer` is sure to have every byte of `inner`.
bool Covers(const sim::Operand& outer, const sim::Operand& inner);

// Visits contiguous runs of bytes that cover the view. Offsets are from its
// first byte.
void ForEachRun(const sim::Operand& view,
                absl::FunctionRef<void(int64_t offset, int64_t bytes)> visit);

// Visits the parts of the sorted `ranges` that lie between the view's first
// byte and its last. Offsets are from the first.
void ForEachOverlap(
    std::span<const sim::AddressRange> ranges, const sim::Operand& view,
    absl::FunctionRef<void(int64_t offset, int64_t bytes)> visit);

// Whether the view is one contiguous run of bytes.
bool IsSolid(const sim::Operand& view);

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_VIEWS_H_
