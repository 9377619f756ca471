// Repeats each token once per chosen expert and sorts the copies by expert,
// with the gradient of that.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/reduction.h"
#include "ops/ascend/experts/rows.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// Checks `indices`, and returns the number of experts per token.
int64_t AcceptChoices(Call call, Tensor tokens, Tensor indices) {
  AcceptRank(call, "tokens", tokens, 2);
  AcceptRanks(call, "indices", indices, 1, 2);
  AcceptDtypes(call, "indices", indices, kAnyIndex);
  AcceptShape(call, "indices", indices,
              Shape{tokens.size(0)} + indices.sizes().From(1));
  return indices.sizes().From(1).Product();
}

struct TokenPermute {
  static constexpr auto kOp = "npu::npu_moe_token_permute";
  static constexpr auto kSignature =
      "(Tensor tokens, Tensor indices, int? num_out_tokens=None, "
      "bool padded_mode=False) -> (Tensor, Tensor)";
  static constexpr auto kBackward =
      "tokens: _npu_moe_token_permute_backward(grad0, indices, result1)";
  static constexpr auto kSizes =
      "pairs, stop = indices.numel(), num_out_tokens or 0\n"
      "[min(stop, pairs) if stop > 0 else pairs + stop, tokens.size(1)], "
      "[pairs]";

  static std::array<Tensor, 2> Plan(Call call, Tensor tokens, Tensor indices,
                                    std::optional<int64_t> num_out_tokens,
                                    bool padded_mode) {
    const int64_t k = AcceptChoices(call, tokens, indices);
    NotImplementedIf(call, padded_mode, "`padded_mode`");
    const int64_t count = indices.numel();
    const int64_t stop = num_out_tokens.value_or(0);
    AcceptRange(call, "num_out_tokens", stop, -count);
    const int64_t kept = stop > 0 ? std::min(stop, count) : count + stop;

    const Tensor pairs = SortPairs(call, indices)[1];
    return {
        TakeRows(call, call.Result(0, tokens.dtype(), {kept, tokens.size(1)}),
                 RowsOfPairs(tokens, k), pairs.Narrow(0, 0, kept)),
        Int32Result(call, 1, Invert(call, pairs, count))};
  }
};

struct TokenPermuteGradV2 {
  static constexpr auto kOp = "npu::npu_moe_token_permute_grad_v2";
  static constexpr auto kSignature =
      "(Tensor grad_permuted_tokens, Tensor sorted_indices, int tokens_size_0, "
      "ScalarType tokens_dtype, int num_topK, bool padded_mode=False) -> "
      "Tensor";
  static constexpr auto kSizes =
      "[tokens_size_0, grad_permuted_tokens.size(1)]";

  static Tensor Plan(Call call, Tensor grad, Tensor slots, int64_t count,
                     Dtype dtype, int64_t k, bool padded_mode) {
    AcceptRank(call, "grad_permuted_tokens", grad, 2);
    AcceptDtypes(call, "grad_permuted_tokens", grad, kFloats);
    AcceptDtypes(call, "sorted_indices", slots, kAnyIndex);
    AcceptRange(call, "tokens_size_0", count, 0, INT32_MAX);
    AcceptRange(call, "num_topK", k, 0, INT32_MAX);
    AcceptShape(call, "sorted_indices", slots, {count * k});
    NotImplementedIf(call, padded_mode, "`padded_mode`");

    const Tensor out = call.Result(0, dtype, {count, grad.size(1)});
    AcceptDtypeOf(call, "tokens", out, "grad_permuted_tokens", grad);
    Reduce<Summation<kFloats>>(
        call, out.Unsqueeze(1), LaneType(dtype),
        {RowsAt(call, grad, call.Reshape(slots, {count, k}), "sorted_indices",
                count * k)});
    return out;
  }
};

struct TokenPermuteGrad {
  static constexpr auto kOp = "npu::npu_moe_token_permute_grad";
  static constexpr auto kSignature =
      "(Tensor tokens, Tensor grad_permuted_tokens, Tensor indices, "
      "Tensor sorted_indices, bool padded_mode=False) -> Tensor";
  static constexpr auto kSizes = "tokens";

  static Tensor Plan(Call call, Tensor tokens, Tensor grad, Tensor indices,
                     Tensor slots, bool padded_mode) {
    const int64_t k = AcceptChoices(call, tokens, indices);
    const Tensor out = TokenPermuteGradV2::Plan(
        call, grad, slots, tokens.size(0), tokens.dtype(), k, padded_mode);
    AcceptShape(call, "tokens", tokens, out.sizes());
    return out;
  }
};

// This operator is cardless's own. Like the vendor's derivative, it does not
// take `tokens`, so autograd does not keep them alive.
struct TokenPermuteBackward {
  static constexpr auto kOp = "npu::_npu_moe_token_permute_backward";
  static constexpr auto kSignature =
      "(Tensor grad, Tensor indices, Tensor sorted_indices) -> Tensor";
  static constexpr auto kSizes = "[indices.size(0), grad.size(1)]";

  static Tensor Plan(Call call, Tensor grad, Tensor indices, Tensor slots) {
    AcceptRanks(call, "indices", indices, 1, 2);
    return TokenPermuteGradV2::Plan(call, grad, slots, indices.size(0),
                                    grad.dtype(),
                                    indices.sizes().From(1).Product(), false);
  }
};

}  // namespace

CARDLESS_EXPORT(TokenPermute, TokenPermuteGrad, TokenPermuteGradV2,
                TokenPermuteBackward);

}  // namespace cardless
