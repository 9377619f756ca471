#include <optional>

#include "core/plugin/dims.h"
#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Nonzeros : Summation<kFloats> {
  static auto Lift(auto x) { return Select(x == 0, 0, decltype(x)(1)); }
};

template <typename Base>
struct OfMagnitudes : Base {
  static auto Lift(auto x) { return Abs(x); }
};

struct Euclidean : Summation<kFloats> {
  static auto Lift(auto x) { return x * x; }
  static auto Finish(auto sum) { return Sqrt(sum); }
};

struct OfOrder : Summation<kFloats> {
  static auto Lift(auto x, auto order) {
    return Library<kCardlessPow>(Abs(x), order);
  }
  static auto Finish(auto sum, auto order) {
    return Library<kCardlessPow>(sum, 1 / order);
  }
};

struct VectorNorm {
  static constexpr auto kOp = "aten::linalg_vector_norm";
  static Tensor Plan(Call call, Tensor self, double order, const Shape& dims,
                     bool keepdim, std::optional<Dtype> requested) {
    const Dtype dtype = requested.value_or(self.dtype());
    call.Check(IsFloat(self.dtype()) && IsFloat(dtype),
               "Expected a floating point or complex tensor as input. Got ",
               self.dtype());
    call.Check(
        dtype == self.dtype() || SizeOf(dtype) > SizeOf(self.dtype()),
        "the dtype of the input (", self.dtype(),
        ") should be convertible without narrowing to the specified dtype (",
        dtype, ")");
    const ReducedDims reduced(call, self, dims, keepdim);
    constexpr double kInfinity = __builtin_inf();
    call.Check(reduced.count() > 0 || (order >= 0 && order < kInfinity),
               "cannot compute the ", order,
               " norm on an empty dimension, because the operation does not "
               "have an identity");
    if (order == 2) return reduced.Apply<Euclidean>(dtype);
    if (order == 1)
      return reduced.Apply<OfMagnitudes<Summation<kFloats>>>(dtype);
    if (order == 0) return reduced.Apply<Nonzeros>(dtype);
    if (order == kInfinity)
      return reduced.Apply<OfMagnitudes<Greatest<kFloats>>>(dtype);
    if (order == -kInfinity)
      return reduced.Apply<OfMagnitudes<Least<kFloats>>>(dtype);
    const Dtype type = LaneType(dtype);
    const Tensor result = reduced.Result(0, dtype);
    Reduce<OfOrder>(
        call, reduced.Kept(result), type,
        {self, Fill<kFloats>(call, call.Temporary(type, {}), order)}, order);
    return result;
  }
};

struct NormInDtype {
  static constexpr auto kOp = "aten::norm.ScalarOpt_dim_dtype";
  static Tensor Plan(Call call, Tensor self, Value order, const Shape& dims,
                     bool keepdim, Dtype dtype) {
    // Unlike linalg_vector_norm, this older operator returns 0 for an empty
    // input with any positive order.
    if (self.numel() == 0 && order.Or(2).number() > 0) order = 1;
    return VectorNorm::Plan(call, call.Cast(self, dtype), order.Or(2).number(),
                            dims, keepdim, dtype);
  }
};

struct Norm {
  static constexpr auto kOp = "aten::norm.ScalarOpt_dim";
  static Tensor Plan(Call call, Tensor self, Value order, const Shape& dims,
                     bool keepdim) {
    return NormInDtype::Plan(call, self, order, dims, keepdim,
                             RequestedDtype(call, {}, self.dtype()));
  }
};

}  // namespace

CARDLESS_EXPORT(VectorNorm, NormInDtype, Norm);

}  // namespace cardless
