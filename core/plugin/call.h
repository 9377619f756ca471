// Value and Call: a plan's scalar arguments, and the operator call that it
// serves.

#ifndef CARDLESS_CORE_PLUGIN_CALL_H_
#define CARDLESS_CORE_PLUGIN_CALL_H_

#include <cstdint>
#include <type_traits>

#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "core/plugin/internal/host.h"
#include "core/plugin/shape.h"
#include "core/plugin/target.h"
#include "core/plugin/tensor.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Holds a tensor, a number or None. It represents a Scalar argument, or an
// input of a formula.
class Value {
 public:
  Value() : abi_{} {}  // Makes None.
  // NOLINTBEGIN(google-explicit-constructor): as in `{self, other, 1}`.
  Value(CardlessValue abi) : abi_(abi) {}
  Value(Tensor tensor)
      : abi_{.tag = tensor ? kCardlessTensor : kCardlessNone,
             .tensor = tensor.abi()} {}
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Value(Number number) : abi_(Boxed<Number>(number).abi()) {}
  // NOLINTEND(google-explicit-constructor)

  CardlessValue abi() const { return abi_; }
  bool is_none() const { return abi_.tag == kCardlessNone; }
  Value Or(Value otherwise) const { return is_none() ? otherwise : *this; }

  // Returns a tensor's dtype. For a number it is bool, int64 or float64.
  Dtype dtype() const {
    if (abi_.tag == kCardlessTensor) return abi_.tensor->dtype;
    if (abi_.tag == kCardlessBoolean) return kCardlessBool;
    return abi_.tag == kCardlessReal ? kCardlessF64 : kCardlessI64;
  }

  // Returns whether the plan can read the value with number(). It can for a
  // number, and for a tensor of rank 0 on the host.
  bool is_number() const {
    return abi_.tag == kCardlessTensor ? abi_.tensor->data != nullptr
                                       : !is_none();
  }

  double number() const {
    if (abi_.tag == kCardlessTensor) {
      double value = 0;
      VisitDtype(dtype(), [&]<typename T>() {
        value = CastElement<double>(*static_cast<const T*>(abi_.tensor->data));
      });
      return value;
    }
    return abi_.tag == kCardlessReal ? abi_.real
                                     : static_cast<double>(abi_.integer);
  }

 private:
  CardlessValue abi_;
};

// A plan's handle on the host. A method that fails ends the plan, and the
// operator's caller gets a Python exception.
class Call {
 public:
  explicit Call(CardlessCall* abi) : abi_(abi) {}
  CardlessCall* abi() const { return abi_; }

  // The message is made of strings, numbers, dtypes, Shapes, Texts and Lists.
  [[noreturn]] void Fail(CardlessError error, const auto&... message) const {
    Report(host->fail, abi_, error, message...);
    throw Failed();
  }

  void Check(bool condition, const auto&... message) const {
    if (!condition) Fail(kCardlessRuntimeError, message...);
  }

  void CheckSameDtype(Layout a, Layout b) const {
    Check(a.dtype() == b.dtype(),
          "expected tensors of the same dtype, but got ", a.dtype(), " and ",
          b.dtype());
  }

  void CheckShape(const char* name, Layout tensor, const Shape& shape) const {
    Check(tensor.sizes() == shape, "expected ", name, " of shape ", shape,
          ", but got ", tensor.sizes());
  }

  void CheckDtype(DtypeSet accepted, Dtype dtype) const {
    if (!Contains(accepted, dtype))
      Fail(kCardlessNotImplemented, "not implemented for ", dtype);
  }

  // Fails if an `out=` or in-place tensor overlaps itself, or overlaps an
  // argument whose position is `first` or later.
  void CheckApart(int first = 0) const {
    Checked(host->check_apart(abi_, first));
  }

  // Ends the plan, and lets the call fall back to PyTorch's CPU kernel.
  [[noreturn]] void Decline(const auto&... reason) const {
    Fail(kCardlessDeclined, reason...);
  }

  // Calls `body.template operator()<T>()` with the C++ type of `dtype`.
  template <DtypeSet kAccepted>
  void Dispatch(Dtype dtype, auto body) const {
    CheckDtype(kAccepted, dtype);
    VisitDtype<kAccepted>(dtype, body);
  }

  // Checks a `dim` argument, and returns it as a non-negative index. As in
  // PyTorch, a tensor of rank 0 accepts 0 and -1.
  int WrapDim(int64_t dim, int rank) const {
    const int count = rank == 0 ? 1 : rank;
    if (dim < -count || dim >= count) {
      Fail(kCardlessIndexError,
           "Dimension out of range (expected to be in range of [", -count, ", ",
           count - 1, "], but got ", dim, ")");
    }
    return static_cast<int>(dim < 0 ? dim + count : dim);
  }

  // Returns an absent Tensor if `value` is not a tensor.
  Tensor TensorOf(Value value) const {
    return {abi_,
            value.abi().tag == kCardlessTensor ? value.abi().tensor : nullptr};
  }

  // Returns the `out=` or in-place tensor that the caller gave for a result, or
  // an absent Tensor if there is none.
  Tensor Destination(int result = 0) const {
    return {abi_, host->destination(abi_, result)};
  }

  // Allocates an uninitialised result. It is contiguous if `strides` is empty.
  Tensor Result(int result, Dtype dtype, const Shape& sizes,
                const Shape& strides = {}) const {
    return {abi_, Checked(host->allocate(
                      abi_, result, dtype, sizes.size(), sizes.begin(),
                      strides.size() == 0 ? nullptr : strides.begin()))};
  }

  // Allocates a dense result with the shape of `like`, and with its dimensions
  // in the same order in memory.
  Tensor ResultLike(int result, Dtype dtype, Layout like) const {
    Shape strides = Shape::Filled(like.rank(), 1);
    for (int dim = 0; dim < like.rank(); ++dim) {
      if (like.stride(dim) == 0) return Result(result, dtype, like.sizes());
      for (int other = 0; other < like.rank(); ++other) {
        const int64_t gap = like.stride(dim) - like.stride(other);
        if (gap > 0 || (gap == 0 && other > dim)) {
          strides[dim] *= like.size(other);
        }
      }
    }
    return Result(result, dtype, like.sizes(), strides);
  }

  Tensor Temporary(Dtype dtype, const Shape& sizes,
                   const Shape& strides = {}) const {
    return Result(-1, dtype, sizes, strides);
  }

  // Queues a copy that broadcasts and casts, and returns `to`.
  Tensor Copy(Tensor to, Tensor from) const {
    Checked(host->copy(abi_, to.abi(), from.abi()));
    return to;
  }

  // Returns a copy in `dtype`, or `tensor` itself if it is absent or already
  // has that dtype.
  Tensor Cast(Tensor tensor, Dtype dtype) const {
    if (!tensor || tensor.dtype() == dtype) return tensor;
    return Copy(Temporary(dtype, tensor.sizes()), tensor);
  }

  // Returns the elements as one dimension. The result is a view if `tensor` is
  // contiguous, and a copy otherwise.
  Tensor Flatten(Tensor tensor) const {
    if (!tensor.is_contiguous())
      tensor = Copy(Temporary(tensor.dtype(), tensor.sizes()), tensor);
    return tensor.Strided({tensor.numel()}, {1});
  }

  // Works like Flatten(), but gives the result these sizes.
  Tensor Reshape(Tensor tensor, const Shape& sizes) const {
    Check(sizes.Product() == tensor.numel(), "a tensor of shape ",
          tensor.sizes(), " cannot be reshaped to ", sizes);
    return Flatten(tensor).Strided(sizes, sizes.ContiguousStrides());
  }

  // Waits for the stream, and reads a size that an earlier launch has computed.
  int64_t ReadCount(Tensor count, int64_t upper_bound) const {
    int64_t value = 0;
    Checked(host->read_count(abi_, count.abi(), upper_bound, &value));
    return value;
  }

 private:
  CardlessCall* abi_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_CALL_H_
