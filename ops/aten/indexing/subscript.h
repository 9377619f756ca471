// Advanced indexing, `x[indices]`, by NumPy's rules.

#ifndef CARDLESS_OPS_ATEN_INDEXING_SUBSCRIPT_H_
#define CARDLESS_OPS_ATEN_INDEXING_SUBSCRIPT_H_

#include <algorithm>
#include <cstdint>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "ops/lib/indexing/axis.h"
#include "ops/lib/indexing/operands.h"
#include "ops/lib/indexing/selection.h"

namespace cardless {
inline namespace CARDLESS_ISA {

inline bool IsMask(Tensor index) {
  return index.dtype() == kCardlessBool || index.dtype() == kCardlessU8;
}

// Collects the integer indices of a subscript. A mask is converted to one index
// for each of its dimensions.
class Subscript {
 public:
  Subscript(Call call, Tensor self, List<Tensor> indices)
      : call_(call), self_(self) {
    int dim = 0;
    for (int i = 0; i < indices.size(); ++i) {
      const Tensor index = indices[i];
      const int covered = index && IsMask(index) ? index.rank() : 1;
      if (dim + covered > self.rank())
        Fail("too many indices for tensor of dimension ", self.rank());
      if (index && IsMask(index)) {
        AddMask(dim, index);
      } else if (index) {
        Add(dim, index);
      }
      dim += covered;
    }
    if (dims_.size() == 0) Fail("at least one index must be provided");
  }

  // Builds the Selection. The broadcast shape of the indices replaces the
  // indexed dimensions if those are adjacent, and otherwise comes first.
  Selection Select() const {
    Shape sizes;
    Shape strides;
    for (int dim = 0, next = 0; dim < self_.rank(); ++dim) {
      if (next == dims_.size() || dims_[next] != dim) {
        sizes.push_back(self_.size(dim));
        strides.push_back(self_.stride(dim));
        continue;
      }
      ++next;
      if (self_.size(dim) == 0 && shape_.Product() != 0)
        Fail("index is out of bounds for dimension with size 0");
    }
    call_.Check(sizes.size() + shape_.size() <= kCardlessMaxRank,
                "the indexing result has too many dimensions");
    const bool are_neighbours = dims_[-1] - dims_[0] == dims_.size() - 1;
    const int at = are_neighbours ? static_cast<int>(dims_[0]) : 0;
    Selection selection = {
        sizes.First(at) + shape_ + sizes.From(at),
        strides.First(at) + Shape::Filled(shape_.size(), 0) + strides.From(at)};
    if (selection.sizes.Product() == 0) return selection;

    // These copies also cast the indices to int64, and upload any that are on
    // the host.
    const int64_t count = shape_.Product();
    const Tensor rows = call_.Temporary(kCardlessI64, {dims_.size(), count});
    const Shape dense = shape_.ContiguousStrides();
    for (int k = 0; k < dims_.size(); ++k)
      call_.Copy(rows.Strided(shape_, dense, k * count), indices_[k]);
    const Shape trailing = Shape::Filled(sizes.size() - at, 1);
    selection.index = rows.Strided(shape_ + trailing, dense + trailing);
    selection.axis = dims_.size() == 1 ? Axis::Of(self_, at, kPythonIndices)
                                       : CombineIntoOffsets(rows);
    return selection;
  }

  static void CheckMaskFits(Call call, Tensor self, int dim, Tensor mask) {
    if (mask.sizes() == self.sizes().From(dim).First(mask.rank())) return;
    call.Fail(kCardlessIndexError, "The shape of the mask ", mask.sizes(),
              " does not match the shape of the indexed tensor ", self.sizes(),
              " at index ", dim);
  }

  // Returns `mask` as a bool tensor on the device, even if it was on the host.
  static Tensor BoolMask(Call call, Tensor mask) {
    return call.Copy(call.Temporary(kCardlessBool, mask.sizes()), mask);
  }

 private:
  [[noreturn]] void Fail(const auto&... message) const {
    call_.Fail(kCardlessIndexError, message...);
  }

  void Add(int dim, Tensor index) {
    if (!Contains(kAnyIndex, index.dtype()))
      Fail("tensors used as indices must be long, int, byte or bool tensors");
    Shape shape = Shape::Filled(index.rank() - shape_.size(), 1) + shape_;
    for (int d = -index.rank(); d < 0; ++d) {
      if (shape[d] == 1) shape[d] = index.size(d);
      if (index.size(d) == 1 || index.size(d) == shape[d]) continue;
      Fail(
          "shape mismatch: indexing tensors could not be broadcast together "
          "with shapes ",
          shape_, ", ", index.sizes());
    }
    shape_ = shape;
    indices_[dims_.size()] = index;
    dims_.push_back(dim);
  }

  void AddMask(int dim, Tensor mask) {
    CheckMaskFits(call_, self_, dim, mask);
    const Tensor found = Invoke(call_, "aten::nonzero", BoolMask(call_, mask));
    for (int d = 0; d < mask.rank(); ++d)
      Add(dim + d, found.Narrow(1, d, 1).Arrange({0}));
  }

  static constexpr int64_t kBlock = 512;

  // Combines `count` columns of `rows`. The loop has no branch, so that it is
  // vectorized. If an index is bad, all their offsets become -1.
  static void CombineBlock(Run run, const Axis* axes, View<int64_t> rows,
                           int64_t first, int64_t count) {
    uint64_t offsets[kBlock];
    std::fill_n(offsets, count, 0);
    for (int64_t k = 0; k < rows.size(0); ++k) {
      const int64_t* indices = rows.Slice(k, 1) + first;
      const uint64_t size = axes[k].size;
      const uint64_t stride = axes[k].stride;
      uint64_t bad = 0;
      for (int64_t i = 0; i < count; ++i) {
        const uint64_t index = indices[i] + (indices[i] < 0 ? size : 0);
        bad |= index >= size;
        offsets[i] += index * stride;
      }
      for (int64_t i = 0; i < count && bad != 0; ++i) {
        if (int64_t index = indices[i]; axes[k].Resolve(run, index)) continue;
        std::fill_n(rows.data() + first, count, -1);
        return;
      }
    }
    std::copy_n(offsets, count, rows.data() + first);
  }

  // Combines the indices, one in each row of `rows`, into element offsets that
  // overwrite the first row. Returns the Axis that those offsets index.
  Axis CombineIntoOffsets(Tensor rows) const {
    Axis axes[kCardlessMaxRank];
    int64_t extent = 1;
    for (int k = 0; k < dims_.size(); ++k) {
      axes[k] = Axis::Of(self_, static_cast<int>(dims_[k]), kPythonIndices);
      extent += (axes[k].size - 1) * axes[k].stride;
    }
    const auto kernel = [axes](Run run, View<int64_t> rows) {
      run.ForRanges(
          rows.size(1), rows.size(0), [&](int64_t begin, int64_t end) {
            for (int64_t i = begin; i < end; i += kBlock)
              CombineBlock(run, axes, rows, i, std::min(kBlock, end - i));
          });
    };
    Launch(call_, kernel, Updates(rows));
    return {.dim = 0, .size = extent, .stride = 1};
  }

  Call call_;
  Tensor self_;
  Shape dims_;
  // Holds the index for each element of `dims_`.
  Tensor indices_[kCardlessMaxRank];
  // The shape that all indices broadcast to.
  Shape shape_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_INDEXING_SUBSCRIPT_H_
