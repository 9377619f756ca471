// Layout and Tensor: what a plan knows about a tensor, and the views that it
// can take of one.

#ifndef CARDLESS_CORE_PLUGIN_TENSOR_H_
#define CARDLESS_CORE_PLUGIN_TENSOR_H_

#include <cstdint>

#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "core/plugin/internal/host.h"
#include "core/plugin/shape.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// A tensor's dtype and layout. A negative dimension counts from the end.
class Layout {
 public:
  explicit Layout(const CardlessTensor* abi = nullptr) : abi_(abi) {}

  // An optional tensor that is absent converts to false.
  explicit operator bool() const { return abi_ != nullptr; }
  const CardlessTensor* abi() const { return abi_; }

  Dtype dtype() const { return abi_->dtype; }
  int rank() const { return abi_->rank; }
  int64_t size(int dim) const { return abi_->sizes[Wrap(dim)]; }
  int64_t stride(int dim) const { return abi_->strides[Wrap(dim)]; }
  Shape sizes() const { return {abi_->sizes, rank()}; }
  Shape strides() const { return {abi_->strides, rank()}; }
  int64_t numel() const { return sizes().Product(); }

  bool is_contiguous() const {
    const Shape dense = sizes().ContiguousStrides();
    for (int dim = 0; dim < rank(); ++dim) {
      if (size(dim) > 1 && stride(dim) != dense[dim]) return false;
    }
    return true;
  }

 protected:
  int Wrap(int dim) const { return dim < 0 ? dim + rank() : dim; }

 private:
  const CardlessTensor* abi_;
};

// Returns the shape to which `a` and `b` broadcast. It does not check that they
// can; Tensor::Expand() does.
inline Shape BroadcastShape(Layout a, Layout b) {
  if (a.rank() < b.rank()) return BroadcastShape(b, a);
  Shape shape = a.sizes();
  for (int dim = -b.rank(); dim < 0; ++dim) {
    if (shape[dim] == 1) shape[dim] = b.size(dim);
  }
  return shape;
}

// A tensor as a plan sees it. The plan can take views of it, but cannot read
// its data.
class Tensor : public Layout {
 public:
  Tensor() = default;
  Tensor(CardlessCall* call, const CardlessTensor* abi)
      : Layout(abi), call_(call) {}

  Tensor Strided(const Shape& sizes, const Shape& strides,
                 int64_t offset = 0) const {
    return {call_, Checked(host->view(call_, abi(), sizes.size(), sizes.begin(),
                                      strides.begin(), offset))};
  }

  // Permutes the dimensions. Dimension i of the result is dimension order[i] of
  // this tensor, or a new one of size 1 for kNewDim. A dimension that `order`
  // leaves out is fixed at index 0.
  static constexpr int64_t kNewDim = INT64_MIN;
  Tensor Arrange(const Shape& order) const {
    Shape sizes;
    Shape strides;
    for (const int64_t dim : order) {
      sizes.push_back(dim == kNewDim ? 1 : size(static_cast<int>(dim)));
      strides.push_back(dim == kNewDim ? 0 : stride(static_cast<int>(dim)));
    }
    return Strided(sizes, strides);
  }

  Tensor Unsqueeze(int dim) const {
    return Strided(sizes().First(dim) + Shape{1} + sizes().From(dim),
                   strides().First(dim) + Shape{0} + strides().From(dim));
  }

  // Returns a view in which `dim` is the last dimension. A tensor of rank 0
  // gains a dimension of size 1.
  Tensor MoveLast(int dim) const {
    Shape order;
    for (int d = 0; d < rank(); ++d) {
      if (d != dim) order.push_back(d);
    }
    return Arrange(order + Shape{rank() == 0 ? kNewDim : dim});
  }

  // Returns a view in which `dim` is split in two. The first has size `count`.
  Tensor Split(int dim, int64_t count) const {
    const int64_t part = count == 0 ? 0 : size(dim) / count;
    return Strided(
        sizes().First(dim) + Shape{count, part} + sizes().From(dim + 1),
        strides().First(dim) + Shape{part * stride(dim)} + strides().From(dim));
  }

  Tensor Narrow(int dim, int64_t start, int64_t length) const {
    Shape narrowed = sizes();
    narrowed[dim] = length;
    return Strided(narrowed, strides(), start * stride(dim));
  }

  // Returns a view that is broadcast to `target`, or fails the call if the
  // shapes do not allow that.
  Tensor Expand(const Shape& target) const {
    Shape strides = Shape::Filled(target.size(), 0);
    for (int dim = -rank(); dim < 0; ++dim) {
      if (rank() > target.size() ||
          (size(dim) != 1 && size(dim) != target[dim])) {
        Report(host->fail, call_, kCardlessRuntimeError, "a tensor of shape ",
               sizes(), " cannot be broadcast to ", target);
        throw Failed();
      }
      if (size(dim) != 1) strides[dim] = stride(dim);
    }
    return Strided(target, strides);
  }

 private:
  CardlessCall* call_ = nullptr;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_TENSOR_H_
