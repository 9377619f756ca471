// The backward pass that the block-sparse attention operators share.

#ifndef CARDLESS_OPS_ASCEND_ATTENTION_SPARSE_GRADIENTS_H_
#define CARDLESS_OPS_ASCEND_ATTENTION_SPARSE_GRADIENTS_H_

#include <array>

#include "ops/ascend/attention/inference.h"
#include "ops/lib/attention/backward.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Returns the gradients of query, key and value, which all have `layout`.
// `output` and `statistics` are the results of the forward pass.
inline std::array<Tensor, 3> SparseGradients(
    Call call, const Inference& problem, HeadLayout layout,
    const char* grad_name, Tensor grad, Tensor output,
    SoftmaxStatistics<Tensor> statistics) {
  AttentionInputs<Tensor> in = problem.inputs;
  const auto by_head = [&](Tensor tensor, Tensor like) {
    return layout.View(call, "a result", tensor, like.size(1), problem.batch());
  };
  const auto saved = [&](const char* name, Tensor tensor) {
    AcceptDtypeOf(call, name, tensor, "query", in.query);
    AcceptShape(call, name, tensor, problem.OutputSizes(layout));
    return by_head(tensor, in.query);
  };
  const auto statistic = [&](Tensor tensor) {
    return tensor ? by_head(call.Cast(tensor, kCardlessF32), in.query) : tensor;
  };
  const auto zeros = [&](Tensor like) {
    return Fill<kFloats>(
        call, call.Temporary(like.dtype(), layout.Sizes(like.sizes())), 0);
  };
  const std::array results = {zeros(in.query), zeros(in.key), zeros(in.value)};
  in.samples = problem.Table(call);
  AttendBackward<1 << kCardlessF32>(
      call, problem.options, in,
      {.output = saved("attention_out", output),
       .statistics = {statistic(statistics.maxima),
                      statistic(statistics.totals)},
       .of_output = saved(grad_name, grad),
       .of_query = by_head(results[0], in.query),
       .of_key = by_head(results[1], in.key),
       .of_value = by_head(results[2], in.value)});
  return results;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_ATTENTION_SPARSE_GRADIENTS_H_
