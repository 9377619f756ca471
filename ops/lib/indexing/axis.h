// Checks indices against the bounds of the dimension that they index.

#ifndef CARDLESS_OPS_LIB_INDEXING_AXIS_H_
#define CARDLESS_OPS_LIB_INDEXING_AXIS_H_

#include <cstdint>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Says which indices an operator accepts, and which error it raises for others.
struct IndexRule {
  CardlessError error = kCardlessIndexError;
  // Whether negative indices count from the end.
  bool wraps = false;
  // The start of the error message.
  const char* prefix = "";
};

inline constexpr IndexRule kPythonIndices = {.wraps = true};
inline constexpr IndexRule kScatterIndices = {.error = kCardlessRuntimeError};
inline constexpr IndexRule kSliceIndices = {.prefix =
                                                "index out of range in self: "};

// The dimension that an index selects along.
struct Axis {
  // A tensor of rank 0 is treated as a vector of one element.
  static Axis Of(Layout tensor, int dim, IndexRule rule) {
    if (tensor.rank() == 0) return {0, 1, 0, rule};
    return {dim, tensor.size(dim), tensor.stride(dim), rule};
  }

  // Wraps a negative `index` if the rule allows it. If the index is out of
  // bounds, this fails the run and returns false.
  bool Resolve(Run run, int64_t& index) const {
    if (static_cast<uint64_t>(index) < static_cast<uint64_t>(size)) [[likely]]
      return true;
    if (rule.wraps && index < 0 && index >= -size) {
      index += size;
      return true;
    }
    Refuse(run, *this, index);
    return false;
  }

  int dim;
  int64_t size;
  int64_t stride;
  IndexRule rule;

 private:
  // The arguments are passed by value, so that the calling loop can keep its
  // axis and index in registers.
  [[gnu::cold, gnu::noinline]] static void Refuse(Run run, Axis axis,
                                                  int64_t index) {
    run.Fail(axis.rule.error, axis.rule.prefix, "index ", index,
             " is out of bounds for dimension ", axis.dim, " with size ",
             axis.size);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_INDEXING_AXIS_H_
