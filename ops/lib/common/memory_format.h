// Detects and creates the channels-last memory format.

#ifndef CARDLESS_OPS_LIB_COMMON_MEMORY_FORMAT_H_
#define CARDLESS_OPS_LIB_COMMON_MEMORY_FORMAT_H_

#include "core/plugin/tensor.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Interprets strides as PyTorch does: a tensor that fits both formats counts as
// contiguous, and not as channels-last.
inline bool IsChannelsLast(Layout tensor) {
  if (tensor.rank() != 4 && tensor.rank() != 5) return false;
  if (tensor.numel() == 0 || tensor.stride(1) == 0) return false;
  int64_t extent = tensor.stride(1) * tensor.size(1);
  for (int dim = tensor.rank() - 1; dim > 1; --dim) {
    if (tensor.stride(dim) < extent) return false;
    extent = tensor.stride(dim) * tensor.size(dim);
  }
  return tensor.stride(0) >= extent && extent != tensor.stride(1);
}

inline Shape ChannelsLastStrides(const Shape& sizes) {
  const Shape strides = (sizes.From(1) + Shape{sizes[1]}).ContiguousStrides();
  return Shape{strides[0], 1} + strides.First(sizes.size() - 1).From(1);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_MEMORY_FORMAT_H_
