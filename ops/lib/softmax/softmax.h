// The passes over a row that softmax and log_softmax share.

#ifndef CARDLESS_OPS_LIB_SOFTMAX_SOFTMAX_H_
#define CARDLESS_OPS_LIB_SOFTMAX_SOFTMAX_H_

#include <cstdint>

#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// A row's maximum. It may drop a NaN, which is harmless because the NaN still
// reaches every result through the sum.
struct Peak : Greatest<kFloats> {
  static auto Combine(auto a, auto b) { return Max(b, a); }
};

struct SumOfExponentials : Summation<kFloats> {
  static auto Lift(auto x, auto max) { return ExpOfNonPositive(x - max); }
};

// Allocates one element in the compute dtype for each row of `tensor` along
// `dim`.
inline Tensor PerRow(Call call, Tensor tensor, int64_t dim) {
  Shape sizes = tensor.sizes();
  const int wrapped = call.WrapDim(dim, tensor.rank());
  if (tensor.rank() > 0) sizes[wrapped] = 1;
  return call.Temporary(LaneType(tensor.dtype()), sizes);
}

inline Tensor RowMaxima(Call call, Tensor self, int64_t dim) {
  call.CheckDtype(kFloats, self.dtype());
  return Reduce<Peak>(call, PerRow(call, self, dim), LaneType(self.dtype()),
                      {self});
}

// Allocates the result. Call it before queuing any pass: an expanded `self` may
// be too large for a result, and a pass over it would practically never end.
inline Tensor SoftmaxResult(Call call, Tensor self, bool half_to_float) {
  return call.Result(0, half_to_float ? LaneType(self.dtype()) : self.dtype(),
                     self.sizes());
}

// The plan of both backward operators. `Sum` reduces a row of the gradient and
// the output, and `Op` has Apply(grad, output, sum).
template <typename Op, typename Sum>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): never constructed.
struct SoftmaxBackwardPasses : OnFloats<3> {
  static Tensor Plan(Call call, Tensor grad, Tensor output, int64_t dim,
                     Dtype input_dtype) {
    call.CheckShape("grad_output", grad, output.sizes());
    const Tensor result = call.Result(0, input_dtype, grad.sizes());
    const Tensor sum = Reduce<Sum>(call, PerRow(call, grad, dim),
                                   LaneType(grad.dtype()), {grad, output});
    return Map<Op>(call, {grad, output, sum}, result);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_SOFTMAX_SOFTMAX_H_
