// A loop nest over several strided tensors of the same shape.

#ifndef CARDLESS_OPS_LIB_INDEXING_NEST_H_
#define CARDLESS_OPS_LIB_INDEXING_NEST_H_

#include <array>
#include <cstdint>

#include "core/plugin/shape.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Adjacent dimensions are coalesced wherever the strides of all operands allow
// it, so that the innermost loop is as long as possible.
template <int kOperands>
class Nest {
 public:
  // Holds one offset or stride, in elements, for each operand.
  using Offsets = std::array<int64_t, kOperands>;
  struct Loop {
    int64_t size;
    Offsets strides;
  };

  // Every size has to be positive.
  Nest(const Shape& sizes, const std::array<Shape, kOperands>& strides) {
    loops_[0] = {1, {}};
    for (int dim = sizes.size() - 1; dim >= 0; --dim) {
      if (sizes[dim] == 1) continue;
      Loop& inner = loops_[depth_ - 1];
      Loop outer = {sizes[dim], {}};
      bool continues = true;
      for (int k = 0; k < kOperands; ++k) {
        outer.strides[k] = strides[k][dim];
        continues &= outer.strides[k] == inner.strides[k] * inner.size;
      }
      if (continues) {
        inner.size *= outer.size;
      } else {
        loops_[inner.size == 1 ? 0 : depth_++] = outer;
      }
    }
  }

  int depth() const { return depth_; }
  // Level 0 is the innermost loop.
  const Loop& loop(int level) const { return loops_[level]; }

  // Removes the innermost loop, which the caller then runs itself, and returns
  // its size.
  int64_t PeelInnermost() {
    const int64_t size = loops_[0].size;
    loops_[0] = {1, {}};
    for (int level = 1; level < depth_; ++level)
      loops_[level - 1] = loops_[level];
    if (depth_ > 1) --depth_;
    return size;
  }

  Nest Narrow(int level, int64_t start, int64_t length) const {
    Nest part = *this;
    part.loops_[level].size = length;
    Step(part.origin_, level, start);
    return part;
  }

  // Calls `visit(offsets, length)` for each run of the innermost loop within
  // the iterations [begin, end), in order. It stops when `visit` returns false.
  void ForEachLine(int64_t begin, int64_t end, auto visit) const {
    int64_t counters[Shape::kCapacity];
    Offsets offsets = origin_;
    int64_t rest = begin;
    for (int level = 0; level < depth_; ++level) {
      counters[level] = rest % loops_[level].size;
      rest /= loops_[level].size;
      Step(offsets, level, counters[level]);
    }
    for (int64_t left = end - begin;;) {
      const int64_t length = loops_[0].size - counters[0];
      if (!visit(offsets, length < left ? length : left)) return;
      left -= length;
      if (left <= 0) return;
      for (int level = 0;; ++level) {
        if (level > 0 && counters[level] + 1 < loops_[level].size) {
          ++counters[level];
          Step(offsets, level, 1);
          break;
        }
        Step(offsets, level, -counters[level]);
        counters[level] = 0;
      }
    }
  }

 private:
  void Step(Offsets& offsets, int level, int64_t count) const {
    for (int k = 0; k < kOperands; ++k)
      offsets[k] += count * loops_[level].strides[k];
  }

  int depth_ = 1;
  Offsets origin_ = {};
  Loop loops_[Shape::kCapacity];
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_INDEXING_NEST_H_
