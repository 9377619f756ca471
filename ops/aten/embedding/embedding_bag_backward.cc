#include <cstdint>

#include "core/plugin/export.h"
#include "core/plugin/invoke.h"
#include "ops/aten/embedding/bags.h"
#include "ops/aten/embedding/rows.h"
#include "ops/aten/embedding/table_gradient.h"
#include "ops/lib/indexing/operands.h"

namespace cardless {
namespace {

// In max mode, each element's gradient goes to the row that held the maximum.
// An empty bag contributes nothing.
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

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, grad);
    CARDLESS_ARGUMENT(Tensor, indices);
    CARDLESS_ARGUMENT(Tensor, offset2bag);
    CARDLESS_ARGUMENT(Tensor, bag_size);
    CARDLESS_ARGUMENT(Tensor, maximum_indices);
    CARDLESS_ARGUMENT(int64_t, num_weights);
    CARDLESS_ARGUMENT(bool, scale_grad_by_freq);
    CARDLESS_ARGUMENT(int64_t, mode);
    CARDLESS_ARGUMENT(Tensor, per_sample_weights);
    CARDLESS_ARGUMENT(int64_t, padding_idx);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    return Gradient(call, in, in.indices, in.offset2bag);
  }

  static Tensor Gradient(Call call, const Arguments& in, Tensor indices,
                         Tensor offset2bag) {
    CheckBagMode(call, in.mode, static_cast<bool>(in.per_sample_weights));
    call.Check(in.grad.rank() == 2, "expected a 2-D gradient, but got ",
               in.grad.sizes());
    if (in.grad.numel() == 0)
      return Filled(call, in.grad.dtype(), {in.num_weights, in.grad.size(1)},
                    0);
    if (in.mode != kBagSum)
      call.CheckShape("bag_size", in.bag_size, {in.grad.size(0)});
    if (in.mode == kBagMax)
      return MaxGradient(call, in.grad, in.bag_size, in.maximum_indices,
                         in.num_weights);

    const Tensor ids = FlatIds(call, indices);
    call.CheckShape("offset2bag", offset2bag, ids.sizes());
    const Tensor bags = FlatIds(call, offset2bag);
    Tensor scales = SampleWeights(call, in.per_sample_weights, in.grad, ids);
    if (in.mode == kBagMean) {
      const Tensor shares =
          Invoke(call, "aten::reciprocal",
                 call.Cast(in.bag_size, LaneType(in.grad.dtype())));
      scales = Invoke(call, "aten::index_select", shares, 0, bags);
    }
    return TableGradient(
        call, {in.grad, ids, bags, scales},
        {in.num_weights, in.padding_idx, in.scale_grad_by_freq});
  }
};

struct EmbeddingBagBackward {
  static constexpr auto kOp = "aten::_embedding_bag_backward";

  struct Arguments : EmbeddingBagDenseBackward::Arguments {
    CARDLESS_ARGUMENT(Tensor, offsets);
    CARDLESS_ARGUMENT(bool, sparse);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    if (in.sparse) call.Decline("its plugin gives no sparse gradient");
    const Tensor ids = FlatIds(call, in.indices);
    return EmbeddingBagDenseBackward::Gradient(
        call, in, ids, BagOfEach(call, in.offset2bag, in.offsets, ids));
  }
};

}  // namespace

CARDLESS_EXPORT(EmbeddingBagDenseBackward, EmbeddingBagBackward);

}  // namespace cardless
