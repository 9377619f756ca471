#include <cstdint>

#include "core/plugin/export.h"
#include "ops/aten/embedding/rows.h"
#include "ops/aten/embedding/table_gradient.h"

namespace cardless {
namespace {

struct EmbeddingBackward {
  static constexpr auto kOp = "aten::embedding_dense_backward";
  static Tensor Plan(Call call, Tensor grad, Tensor indices,
                     int64_t num_weights, int64_t padding_idx,
                     bool scale_grad_by_freq) {
    const Tensor ids = FlatIds(call, indices);
    call.Check(grad.rank() > 0 &&
                   grad.sizes().First(grad.rank() - 1).Product() == ids.numel(),
               "a gradient of shape ", grad.sizes(),
               " is invalid for indices of shape ", indices.sizes());
    const Tensor rows = call.Reshape(grad, {ids.numel(), grad.size(-1)});
    return TableGradient(call, {rows, ids},
                         {num_weights, padding_idx, scale_grad_by_freq});
  }
};

}  // namespace

CARDLESS_EXPORT(EmbeddingBackward);

}  // namespace cardless
