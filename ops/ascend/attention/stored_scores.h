// The steps of the vendor's two oldest attention operators. They return their
// probabilities, so they cannot use the attention engine. Like the card, they
// round the result of each step.

#ifndef CARDLESS_OPS_ASCEND_ATTENTION_STORED_SCORES_H_
#define CARDLESS_OPS_ASCEND_ATTENTION_STORED_SCORES_H_

#include "core/plugin/contraction.h"
#include "core/plugin/invoke.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Each tensor here is [batch, heads, rows, columns], unless it is merged into
// [batch * rows, heads * columns].
inline Tensor HeadsTransposed(Tensor x) { return x.Arrange({0, 1, 3, 2}); }

inline Tensor HeadsOfMerged(Call call, Tensor merged, const Shape& by_head) {
  return call.Reshape(merged, {by_head[0], by_head[2], by_head[1], by_head[3]})
      .Arrange({0, 2, 1, 3});
}

inline Tensor MergedProduct(Call call, Tensor a, Tensor b) {
  const Tensor merged =
      call.Temporary(a.dtype(), {a.size(0) * a.size(2), a.size(1) * b.size(3)});
  Contract(call, {.batch = 2},
           HeadsOfMerged(call, merged, a.sizes().First(3) + Shape{b.size(3)}),
           a, b);
  return merged;
}

inline Tensor ScoresOfHeads(Call call, Tensor query, Tensor key) {
  return Contract(call, {.batch = 2},
                  call.Temporary(query.dtype(),
                                 query.sizes().First(3) + Shape{key.size(2)}),
                  query, HeadsTransposed(key));
}

// Returns softmax(scale * query key^T + mask) in `dtype`.
inline Tensor StoredProbabilities(Call call, Tensor query, Tensor key,
                                  double scale, const char* mask_name,
                                  Tensor mask, Dtype dtype) {
  const Tensor products = ScoresOfHeads(call, query, key);
  AcceptDtypeOf(call, mask_name, mask, "query", query);
  AcceptBroadcast(call, mask_name, mask, products.sizes());
  const Tensor scores = Invoke(call, "aten::add.Tensor", mask, products, scale);
  return Invoke(call, "aten::_softmax", call.Cast(scores, dtype), 3, false);
}

// Takes the gradient of the probabilities, and returns that of the scores.
inline Tensor StoredScoresGradient(Call call, Tensor gradient,
                                   Tensor probabilities) {
  const Dtype dtype = probabilities.dtype();
  return call.Cast(Invoke(call, "aten::_softmax_backward_data",
                          call.Cast(gradient, dtype), probabilities, 3, dtype),
                   gradient.dtype());
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_ATTENTION_STORED_SCORES_H_
