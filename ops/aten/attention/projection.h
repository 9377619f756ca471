// The linear layers inside the transformer's inference fast paths.

#ifndef CARDLESS_OPS_ATEN_ATTENTION_PROJECTION_H_
#define CARDLESS_OPS_ATEN_ATTENTION_PROJECTION_H_

#include "core/plugin/contraction.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Computes x weight^T + bias for an `x` of [batch, sequence, features], as the
// call's result number `result` or as a temporary. For small tensors this costs
// much less than invoking aten::linear, which is composed of several operators.
inline Tensor Project(Call call, Tensor x, Tensor weight, Tensor bias,
                      int result = -1) {
  call.CheckDtype(kFloats, x.dtype());
  call.CheckSameDtype(x, weight);
  call.CheckSameDtype(x, bias);
  call.Check(weight.rank() == 2 && weight.size(1) == x.size(2),
             "a weight of shape ", weight.sizes(),
             " cannot be multiplied with an input of shape ", x.sizes());
  call.CheckShape("bias", bias, {weight.size(0)});
  const Shape sizes = {x.size(0), x.size(1), weight.size(0)};
  return Contract(call, {.rows = 2}, call.Result(result, x.dtype(), sizes), x,
                  weight.Arrange({1, 0}), bias);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_ATTENTION_PROJECTION_H_
