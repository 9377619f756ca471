// The passes over a row that softmax and log_softmax share.

#ifndef CARDLESS_OPS_LIB_SOFTMAX_SOFTMAX_H_
#define CARDLESS_OPS_LIB_SOFTMAX_SOFTMAX_H_

#include <array>
#include <concepts>
#include <cstdint>

#include "core/plugin/rows.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Returns the shape of a statistic that has one element for each row of
// `tensor` along `dim`.
inline Shape RowSizes(Call call, Tensor tensor, int64_t dim) {
  Shape sizes = tensor.sizes();
  const int wrapped = call.WrapDim(dim, tensor.rank());
  if (tensor.rank() > 0) sizes[wrapped] = 1;
  return sizes;
}

// `max` may have dropped a NaN of the row, which is harmless because the NaN
// still reaches every result through the sum of these.
struct Exponential {
  static auto Apply(auto x, auto max) { return ExpOfNonPositive(x - max); }
};

// Allocates the result of softmax or log_softmax.
inline Tensor SoftmaxResult(Call call, Tensor self, bool half_to_float) {
  return call.Result(0, half_to_float ? LaneType(self.dtype()) : self.dtype(),
                     self.sizes());
}

struct Product {
  static auto Apply(auto a, auto b) { return a * b; }
};

struct SummedAndKept {
  static auto Apply(auto x, auto max) {
    const auto exponential = Exponential::Apply(x, max);
    return std::array{exponential, exponential};
  }
};

struct Reciprocal {
  static auto Apply(auto x) { return 1 / x; }
};

// Queues the softmax of `logits` into `result`, after the passes that `rows`
// has. It is a template so that only the plugins that call it compile its
// loops.
template <std::same_as<Rows> Passes>
Tensor LaunchSoftmax(Passes& rows, Rows::Term logits, Tensor result) {
  const auto max = rows.template Greatest<Itself>({logits});
  const auto [sum, kept] = rows.template Sum<SummedAndKept>({logits, max});
  rows.template Map<Product>({kept, rows.template Map<Reciprocal>({sum})},
                             result);
  rows.Launch();
  return result;
}

// The plan of both backward operators. `Term` has Apply(grad, output), which is
// summed along the row, and `Op` has Apply(grad, output, sum).
template <typename Op, typename Term>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): never constructed.
struct SoftmaxBackwardPasses {
  static Tensor Plan(Call call, Tensor grad, Tensor output, int64_t dim,
                     Dtype input_dtype) {
    call.CheckShape("grad_output", grad, output.sizes());
    call.CheckDtype(kFloats, grad.dtype());
    const Tensor result = call.Result(0, input_dtype, grad.sizes());
    Rows rows(call, output, RowSizes(call, output, dim));
    rows.Map<Op>({grad, output, rows.Sum<Term>({grad, output})}, result);
    rows.Launch();
    return result;
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_SOFTMAX_SOFTMAX_H_
