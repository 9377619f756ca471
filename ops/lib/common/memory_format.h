// Detects and creates the orders in which dimensions lie in memory.

#ifndef CARDLESS_OPS_LIB_COMMON_MEMORY_FORMAT_H_
#define CARDLESS_OPS_LIB_COMMON_MEMORY_FORMAT_H_

#include <cstdint>
#include <initializer_list>
#include <utility>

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

// Returns the dimensions from the outermost in memory to the innermost. As in
// PyTorch's pointwise operators, the first of the tensors that is not broadcast
// along two dimensions decides their order. All have the same shape.
inline Shape MemoryOrder(std::initializer_list<Layout> tensors) {
  const auto compare = [&](int64_t outer, int64_t inner) -> int64_t {
    for (const Layout tensor : tensors) {
      const int64_t a = tensor.stride(static_cast<int>(outer));
      const int64_t b = tensor.stride(static_cast<int>(inner));
      if (a != 0 && b != 0 && a != b) return a - b;
    }
    return 0;
  };
  Shape order = Shape::Filled(tensors.begin()->rank(), 0);
  for (int dim = order.size() - 1; dim >= 0; --dim) {
    order[dim] = dim;
    for (int at = dim, other = dim + 1; other < order.size(); ++other) {
      const int64_t verdict = compare(order[at], order[other]);
      if (verdict > 0) break;
      if (verdict < 0) std::swap(order[std::exchange(at, other)], order[other]);
    }
  }
  return order;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_COMMON_MEMORY_FORMAT_H_
