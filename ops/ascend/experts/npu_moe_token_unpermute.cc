// Returns rows from expert order to token order, and sums the rows of each
// token weighted by `probs`. `restore_shape` only applies to `padded_mode`,
// which is not implemented, so it is unused.

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "ops/ascend/experts/rows.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// Checks the slots and the probabilities, and returns [tokens, k].
Shape AcceptSlots(Call call, Tensor slots, Tensor probs, bool padded_mode) {
  AcceptRank(call, "sorted_indices", slots, 1);
  AcceptDtypes(call, "sorted_indices", slots, kAnyIndex);
  NotImplementedIf(call, padded_mode, "`padded_mode`");
  if (!probs) return {slots.size(0), 1};
  AcceptRank(call, "probs", probs, 2);
  AcceptDtypes(call, "probs", probs, kFloats);
  AcceptShape(call, "sorted_indices", slots, {probs.numel()});
  return probs.sizes();
}

Tensor RowsByToken(Call call, Tensor rows, Tensor slots, const Shape& pairs) {
  return RowsAt(call, rows, call.Reshape(slots, pairs), "sorted_indices",
                slots.numel());
}

struct TokenUnpermute {
  static constexpr auto kOp = "npu::npu_moe_token_unpermute";
  static constexpr auto kSignature =
      "(Tensor permuted_tokens, Tensor sorted_indices, Tensor? probs=None, "
      "bool padded_mode=False, int[]? restore_shape=None) -> Tensor";
  static constexpr auto kBackward =
      "permuted_tokens, probs: npu_moe_token_unpermute_grad(permuted_tokens, "
      "grad, sorted_indices, probs)";
  static constexpr auto kSizes =
      "[(sorted_indices if probs is None else probs).size(0), "
      "permuted_tokens.size(1)]";

  static Tensor Plan(Call call, Tensor rows, Tensor slots, Tensor probs,
                     bool padded_mode, const Shape& /*restore_shape*/) {
    AcceptRank(call, "permuted_tokens", rows, 2);
    AcceptDtypes(call, "permuted_tokens", rows, kFloats);
    const Shape pairs = AcceptSlots(call, slots, probs, padded_mode);
    const Tensor out = call.Result(0, rows.dtype(), {pairs[0], rows.size(1)});
    if (!probs)
      return TakeRows(call, out, rows, slots, "sorted_indices", slots.numel());
    Reduce<InnerProduct<kFloats>>(
        call, out.Unsqueeze(1), LaneType(rows.dtype()),
        {RowsByToken(call, rows, slots, pairs), probs.Unsqueeze(2)});
    return out;
  }
};

struct TokenUnpermuteGradV2 : OnFloats<2> {
  static constexpr auto kOp = "npu::npu_moe_token_unpermute_grad_v2";
  static constexpr auto kSignature =
      "(Tensor grad_unpermuted_tokens, Tensor sorted_indices, "
      "int permuted_tokens_size_0, ScalarType permuted_tokens_dtype, "
      "Tensor? probs=None, bool padded_mode=False, int[]? restore_shape=None, "
      "Tensor? permuted_tokens=None) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "[permuted_tokens_size_0, grad_unpermuted_tokens.size(1)], probs";
  static auto Apply(auto grad, auto prob) { return grad * prob; }

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, grad_unpermuted_tokens);
    CARDLESS_ARGUMENT(Tensor, sorted_indices);
    CARDLESS_ARGUMENT(int64_t, permuted_tokens_size_0);
    CARDLESS_ARGUMENT(Dtype, permuted_tokens_dtype);
    CARDLESS_ARGUMENT(Tensor, probs);
    CARDLESS_ARGUMENT(bool, padded_mode);
    CARDLESS_ARGUMENT(Shape, restore_shape);
    CARDLESS_ARGUMENT(Tensor, permuted_tokens);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    return Gradients(call, in.grad_unpermuted_tokens, in.sorted_indices,
                     in.permuted_tokens_size_0, in.permuted_tokens_dtype,
                     in.probs, in.padded_mode, in.permuted_tokens);
  }

  // Returns the gradients of the `count` permuted rows and of `probs`.
  static std::array<Tensor, 2> Gradients(Call call, Tensor grad, Tensor slots,
                                         int64_t count, Dtype dtype,
                                         Tensor probs, bool padded_mode,
                                         Tensor rows) {
    const Shape pairs = AcceptSlots(call, slots, probs, padded_mode);
    AcceptRank(call, "grad_unpermuted_tokens", grad, 2);
    AcceptDtypes(call, "grad_unpermuted_tokens", grad, kFloats);
    AcceptShape(call, "grad_unpermuted_tokens", grad, {pairs[0], grad.size(1)});
    AcceptRange(call, "permuted_tokens_size_0", count, 0, INT32_MAX);
    const Tensor grad_rows = call.Result(0, dtype, {count, grad.size(1)});
    AcceptDtypeOf(call, "permuted_tokens", grad_rows, "grad_unpermuted_tokens",
                  grad);
    AcceptShape(call, "permuted_tokens", rows, grad_rows.sizes());

    const Tensor sources =
        Invert(call, slots, std::max(count, slots.numel()), "sorted_indices")
            .Narrow(0, 0, count);
    TakeRows(call, grad_rows, RowsOfPairs(grad, pairs[1]), sources);
    if (!probs)
      return {grad_rows, Fill<kFloats>(call, call.Result(1, dtype, {}), 0)};

    Require(call, "permuted_tokens", rows, "with `probs`");
    Map<TokenUnpermuteGradV2>(
        call, {grad_rows, RowsAt(call, probs.Unsqueeze(2), sources)},
        grad_rows);
    const Tensor grad_probs = call.Result(1, probs.dtype(), pairs);
    Reduce<InnerProduct<kFloats>>(
        call, grad_probs.Unsqueeze(2), LaneType(dtype),
        {RowsByToken(call, rows, slots, pairs), grad.Unsqueeze(1)});
    return {grad_rows, grad_probs};
  }
};

struct TokenUnpermuteGrad {
  static constexpr auto kOp = "npu::npu_moe_token_unpermute_grad";
  static constexpr auto kSignature =
      "(Tensor permuted_tokens, Tensor grad_unpermuted_tokens, "
      "Tensor sorted_indices, Tensor? probs=None, bool padded_mode=False, "
      "int[]? restore_shape=None) -> (Tensor, Tensor)";
  static constexpr auto kSizes = "permuted_tokens, probs";

  static std::array<Tensor, 2> Plan(Call call, Tensor rows, Tensor grad,
                                    Tensor slots, Tensor probs,
                                    bool padded_mode,
                                    const Shape& /*restore_shape*/) {
    AcceptRank(call, "permuted_tokens", rows, 2);
    return TokenUnpermuteGradV2::Gradients(call, grad, slots, rows.size(0),
                                           rows.dtype(), probs, padded_mode,
                                           rows);
  }
};

}  // namespace

CARDLESS_EXPORT(TokenUnpermute, TokenUnpermuteGrad, TokenUnpermuteGradV2);

}  // namespace cardless
