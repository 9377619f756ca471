#include <cstdint>

#include "core/plugin/export.h"
#include "core/plugin/invoke.h"
#include "ops/aten/embedding/bags.h"
#include "ops/aten/embedding/rows.h"
#include "ops/aten/embedding/table_gradient.h"
#include "ops/lib/indexing/operands.h"

namespace cardless {
namespace {

// Each element's gradient goes to the row that won. An empty bag has none.
Tensor MaxGradient(Call call, Tensor grad, Tensor bag_size, Tensor winners,
                   int64_t num_weights) {
  call.CheckShape("maximum_indices", winners, grad.sizes());
  const Tensor terms = Invoke(call, "aten::where.self",
                              call.Cast(bag_size, kCardlessBool).Unsqueeze(1),
                              grad, Filled(call, grad.dtype(), {}, 0));
  return Invoke(call, "aten::scatter_add_",
                Filled(call, grad.dtype(), {num_weights, grad.size(1)}, 0), 0,
                winners, terms);
}

struct EmbeddingBagDenseBackward {
  static constexpr auto kOp = "aten::_embedding_bag_dense_backward";
  static Tensor Plan(Call call, Tensor grad, Tensor indices, Tensor offset2bag,
                     Tensor bag_size, Tensor maximum_indices,
                     int64_t num_weights, bool scale_grad_by_freq, int64_t mode,
                     Tensor per_sample_weights, int64_t padding_idx) {
    CheckBagMode(call, mode, static_cast<bool>(per_sample_weights));
    call.Check(grad.rank() == 2, "expected a 2-D gradient, but got ",
               grad.sizes());
    if (grad.numel() == 0)
      return Filled(call, grad.dtype(), {num_weights, grad.size(1)}, 0);
    if (mode != kBagSum) call.CheckShape("bag_size", bag_size, {grad.size(0)});
    if (mode == kBagMax)
      return MaxGradient(call, grad, bag_size, maximum_indices, num_weights);

    const Tensor ids = FlatIds(call, indices);
    call.CheckShape("offset2bag", offset2bag, ids.sizes());
    const Tensor bags = FlatIds(call, offset2bag);
    Tensor scales = SampleWeights(call, per_sample_weights, grad, ids);
    if (mode == kBagMean) {
      const Tensor shares = Invoke(call, "aten::reciprocal",
                                   call.Cast(bag_size, LaneType(grad.dtype())));
      scales = Invoke(call, "aten::index_select", shares, 0, bags);
    }
    return TableGradient(call, {grad, ids, bags, scales},
                         {num_weights, padding_idx, scale_grad_by_freq});
  }
};

struct EmbeddingBagBackward {
  static constexpr auto kOp = "aten::_embedding_bag_backward";
  static Tensor Plan(Call call, Tensor grad, Tensor indices, Tensor offsets,
                     Tensor offset2bag, Tensor bag_size, Tensor maximum_indices,
                     int64_t num_weights, bool scale_grad_by_freq, int64_t mode,
                     bool sparse, Tensor per_sample_weights,
                     int64_t padding_idx) {
    if (sparse) call.Decline("its plugin gives no sparse gradient");
    const Tensor ids = FlatIds(call, indices);
    return EmbeddingBagDenseBackward::Plan(
        call, grad, ids, BagOfEach(call, offset2bag, offsets, ids), bag_size,
        maximum_indices, num_weights, scale_grad_by_freq, mode,
        per_sample_weights, padding_idx);
  }
};

}  // namespace

CARDLESS_EXPORT(EmbeddingBagDenseBackward, EmbeddingBagBackward);

}  // namespace cardless
