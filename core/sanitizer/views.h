// The bytes of a strided view, exactly.

#ifndef CARDLESS_CORE_SANITIZER_VIEWS_H_
#define CARDLESS_CORE_SANITIZER_VIEWS_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "sim/launch.h"

namespace cardless::sanitizer {

// Whether two views have a byte in common. That is NP-hard, so for contrived
// strides it gives up, and says no.
bool Intersect(const sim::Operand& a, const sim::Operand& b);

// Whether `outer` is sure to have every byte of `inner`.
bool Covers(const sim::Operand& outer, const sim::Operand& inner);

// Covers the view with runs of bytes, at offsets from its first.
void ForEachRun(const sim::Operand& view,
                absl::FunctionRef<void(int64_t offset, int64_t bytes)> visit);

// Whether it is one run.
bool IsSolid(const sim::Operand& view);

}  // namespace cardless::sanitizer

#endif  // CARDLESS_CORE_SANITIZER_VIEWS_H_
