// Helpers for the `dim`, `keepdim` and `dtype` arguments of a reduction.

#ifndef CARDLESS_CORE_PLUGIN_DIMS_H_
#define CARDLESS_CORE_PLUGIN_DIMS_H_

#include <cstdint>
#include <optional>

#include "core/plugin/reduction.h"  // IWYU pragma: export

namespace cardless {
inline namespace CARDLESS_ISA {

// The set of dimensions that a `dim` argument names. An empty list names all of
// them.
class ReducedDims {
 public:
  ReducedDims(Call call, Tensor self, const Shape& dims, bool keepdim)
      : call_(call),
        self_(self),
        keepdim_(keepdim),
        mask_(dims.size() == 0 ? ~uint64_t{0} : 0) {
    for (const int64_t dim : dims) {
      const int wrapped = call.WrapDim(dim, self.rank());
      call.Check(!Has(wrapped), "dim ", wrapped,
                 " appears multiple times in the list of dims");
      mask_ |= uint64_t{1} << wrapped;
    }
  }

  // Returns how many input elements are reduced into each output element.
  int64_t count() const {
    int64_t count = 1;
    for (int dim = 0; dim < self_.rank(); ++dim) {
      if (Has(dim)) count *= self_.size(dim);
    }
    return count;
  }

  // Fails if there is nothing to reduce. A reduction that has no identity, such
  // as max, needs this check.
  void CheckNotEmpty() const {
    if (count() > 0) return;
    call_.Fail(
        mask_ == ~uint64_t{0} ? kCardlessRuntimeError : kCardlessIndexError,
        "Expected reduction dims to have non-zero size, but the shape is ",
        self_.sizes());
  }

  Tensor Result(int result, Dtype dtype) const {
    Shape sizes;
    for (int dim = 0; dim < self_.rank(); ++dim) {
      if (keepdim_ || !Has(dim))
        sizes.push_back(Has(dim) ? 1 : self_.size(dim));
    }
    return call_.Result(result, dtype, sizes);
  }

  // Queues Op in `dtype`, and returns a result of that dtype.
  template <typename Op>
  Tensor Apply(Dtype dtype, auto... parameters) const {
    return ApplyTo<Op>(Result(0, dtype), dtype, parameters...);
  }

  template <typename Op>
  Tensor ApplyTo(Tensor result, Dtype dtype, auto... parameters) const {
    Reduce<Op>(call_, Kept(result), dtype, {self_}, parameters...);
    return result;
  }

  // Returns a view of `result` that has the input's rank, as Reduce() requires.
  Tensor Kept(Tensor result) const {
    Shape order;
    for (int dim = 0, next = 0; dim < self_.rank(); ++dim) {
      order.push_back(keepdim_ || !Has(dim) ? next++ : Tensor::kNewDim);
    }
    return result.Arrange(order);
  }

 private:
  bool Has(int dim) const { return (mask_ >> dim & 1) != 0; }

  Call call_;
  Tensor self_;
  bool keepdim_;
  uint64_t mask_;
};

// Returns the reduction's `dtype` argument if it was given, then the dtype of
// its `out=` tensor if there is one, and `otherwise` if not.
inline Dtype RequestedDtype(Call call, std::optional<Dtype> dtype,
                            Dtype otherwise) {
  const Tensor out = call.Destination();
  return dtype.value_or(out ? out.dtype() : otherwise);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_DIMS_H_
