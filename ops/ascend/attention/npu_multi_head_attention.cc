// A whole layer of multi-head attention with its four projections. The inputs
// and the output are [batch * sequence, features].

#include <array>
#include <cmath>
#include <cstdint>

#include "ops/ascend/attention/joined.h"
#include "ops/ascend/attention/layouts.h"
#include "ops/ascend/attention/stored_scores.h"

namespace cardless {
namespace {

constexpr char kLayerInputs[] =
    "(Tensor query, Tensor key, Tensor value, Tensor query_weight, Tensor "
    "key_weight, Tensor value_weight, ";
constexpr char kLayerBiases[] =
    "Tensor out_proj_weight, Tensor? query_bias, Tensor? key_bias, Tensor? "
    "value_bias, Tensor? out_proj_bias, ";
constexpr char kLayerOptions[] =
    " dropout_mask, int attn_head_num, int attn_dim_per_head, int src_len, int "
    "tgt_len, float dropout_prob, bool softmax_use_float) -> (Tensor, Tensor, "
    "Tensor, Tensor, Tensor, Tensor, Tensor, Tensor";

struct LayerArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, query);
  CARDLESS_ARGUMENT(Tensor, key);
  CARDLESS_ARGUMENT(Tensor, value);
  CARDLESS_ARGUMENT(Tensor, query_weight);
  CARDLESS_ARGUMENT(Tensor, key_weight);
  CARDLESS_ARGUMENT(Tensor, value_weight);
  CARDLESS_ARGUMENT(Tensor, out_proj_weight);
  CARDLESS_ARGUMENT(Tensor, query_bias);
  CARDLESS_ARGUMENT(Tensor, key_bias);
  CARDLESS_ARGUMENT(Tensor, value_bias);
  CARDLESS_ARGUMENT(Tensor, out_proj_bias);
  CARDLESS_ARGUMENT(Tensor, dropout_mask);
  CARDLESS_ARGUMENT(int64_t, attn_head_num);
  CARDLESS_ARGUMENT(int64_t, attn_dim_per_head);
  CARDLESS_ARGUMENT(int64_t, src_len);
  CARDLESS_ARGUMENT(int64_t, tgt_len);
  CARDLESS_ARGUMENT(double, dropout_prob);
  CARDLESS_ARGUMENT(bool, softmax_use_float);

  void Accept(Call call) const {
    AcceptHeadExtent(call, "attn_head_num", attn_head_num);
    AcceptHeadExtent(call, "attn_dim_per_head", attn_dim_per_head);
    AcceptRange(call, "src_len", src_len, 1, INT32_MAX);
    AcceptRange(call, "tgt_len", tgt_len, 1, INT32_MAX);
    AcceptDtypes(call, "query", query, kHalves | 1 << kCardlessF32);
    AcceptRank(call, "query", query, 2);
    const int64_t width = attn_head_num * attn_dim_per_head;
    const int64_t batch = query.size(0) / tgt_len;
    AcceptOperand(call, "query", query, {batch * tgt_len, width});
    AcceptOperand(call, "key", key, {batch * src_len, width});
    AcceptOperand(call, "value", value, key.sizes());
    AcceptOperand(call, "query_weight", query_weight, {width, width});
    AcceptOperand(call, "key_weight", key_weight, {width, width});
    AcceptOperand(call, "value_weight", value_weight, {width, width});
    AcceptOperand(call, "out_proj_weight", out_proj_weight, {width, width});
    AcceptOperand(call, "query_bias", query_bias, {width});
    AcceptOperand(call, "key_bias", key_bias, {width});
    AcceptOperand(call, "value_bias", value_bias, {width});
    AcceptOperand(call, "out_proj_bias", out_proj_bias, {width});
  }

  void AcceptOperand(Call call, const char* name, Tensor tensor,
                     const Shape& sizes) const {
    AcceptDtypeOf(call, name, tensor, "query", query);
    AcceptShape(call, name, tensor, sizes);
  }

  Shape ByHead(int64_t rows, int64_t columns) const {
    return {query.size(0) / tgt_len, attn_head_num, rows, columns};
  }
  Dtype softmax_dtype() const {
    return softmax_use_float ? kCardlessF32 : query.dtype();
  }

  Tensor Scaled(Call call, Tensor x) const {
    return Invoke(call, "aten::mul.Scalar", x,
                  1 / std::sqrt(static_cast<double>(attn_dim_per_head)));
  }
  Tensor Dropped(Call call, Tensor x, Tensor mask) const {
    if (dropout_prob == 0) return x;
    return Invoke(call, "npu::npu_dropout_backward", x, mask, dropout_prob);
  }
};

Tensor LayerProduct(Call call, Tensor a, Tensor b, Tensor bias = {}) {
  return Contract(call, {}, call.Temporary(a.dtype(), {a.size(0), b.size(1)}),
                  a, b, bias);
}

struct MultiHeadAttention {
  static constexpr auto kOp = "npu::npu_multi_head_attention";
  static constexpr char kMask[] = "Tensor attn_mask, ";
  static constexpr char kOptional[] = "Tensor?";
  static constexpr char kEnd[] = ")";
  static constexpr auto kSignature = kJoined<kLayerInputs, kMask, kLayerBiases,
                                             kOptional, kLayerOptions, kEnd>;
  static constexpr auto kBackward =
      "query_weight, key_weight, value_weight, out_proj_weight, query, key, "
      "value, query_bias, key_bias, value_bias, out_proj_bias: "
      "npu_multi_head_attention_backward(query, key, value, query_weight, "
      "key_weight, value_weight, out_proj_weight, query_bias, key_bias, "
      "value_bias, out_proj_bias, result2, result3, result4, result5, result6, "
      "result7, grad0, result1, attn_head_num, attn_dim_per_head, src_len, "
      "tgt_len, dropout_prob, softmax_use_float)";
  static constexpr auto kSizes =
      "heads = query.size(0) // tgt_len, attn_head_num\n"
      "scores = [*heads, tgt_len, src_len]\n"
      "query, [(prod(scores) + 7) // 8], *[[*heads, n, attn_dim_per_head] for "
      "n in (tgt_len, src_len, src_len)], scores, scores, query";
  static constexpr bool kRandom = true;

  struct Arguments : LayerArguments {
    CARDLESS_ARGUMENT(Tensor, attn_mask);
  };

  static std::array<Tensor, 8> Plan(Call call, const Arguments& in) {
    in.Accept(call);
    const Dtype dtype = in.query.dtype();
    const auto copy = [&](Tensor x, Dtype as) {
      return call.Copy(call.Temporary(as, x.sizes()), x);
    };
    const auto project = [&](Tensor x, Tensor weight, Tensor bias,
                             int64_t rows) {
      const Tensor y = LayerProduct(call, x, weight.Arrange({1, 0}), bias);
      return copy(HeadsOfMerged(call, y, in.ByHead(rows, in.attn_dim_per_head)),
                  dtype);
    };
    const Tensor query = in.Scaled(
        call, project(in.query, in.query_weight, in.query_bias, in.tgt_len));
    const Tensor key = project(in.key, in.key_weight, in.key_bias, in.src_len);
    const Tensor value =
        project(in.value, in.value_weight, in.value_bias, in.src_len);
    const Tensor probabilities = StoredProbabilities(
        call, query, key, 1, "attn_mask", in.attn_mask, in.softmax_dtype());

    Tensor weights = copy(probabilities, dtype);
    Tensor mask = in.dropout_mask;
    const int64_t bytes = (weights.numel() + 7) / 8;
    if (mask) {
      AcceptDtypes(call, "dropout_mask", mask, 1 << kCardlessU8);
      AcceptRange(call, "the size of dropout_mask", mask.numel(), bytes);
      weights = in.Dropped(call, weights, mask);
    } else {
      const auto drawn =
          Invoke<2>(call, "npu::_npu_dropout", weights, in.dropout_prob);
      weights = drawn[0];
      mask = drawn[1];
    }
    const Tensor context = MergedProduct(call, weights, value);
    return {LayerProduct(call, context, in.out_proj_weight.Arrange({1, 0}),
                         in.out_proj_bias),
            copy(call.Flatten(mask).Narrow(0, 0, bytes), kCardlessU8),
            query,
            key,
            value,
            probabilities,
            weights,
            context};
  }
};

struct MultiHeadAttentionBackward {
  static constexpr auto kOp = "npu::npu_multi_head_attention_backward";
  static constexpr char kSaved[] =
      "Tensor query_res, Tensor key_res, Tensor value_res, Tensor attn_scores, "
      "Tensor attn_res, Tensor context, Tensor y_grad, Tensor";
  static constexpr char kEnd[] = ", Tensor, Tensor, Tensor)";
  static constexpr auto kSignature =
      kJoined<kLayerInputs, kLayerBiases, kSaved, kLayerOptions, kEnd>;
  static constexpr auto kSizes =
      "*[query_weight] * 4, query, key, value, *[[1, query.size(1)]] * 4";

  struct Arguments : LayerArguments {
    CARDLESS_ARGUMENT(Tensor, query_res);
    CARDLESS_ARGUMENT(Tensor, key_res);
    CARDLESS_ARGUMENT(Tensor, value_res);
    CARDLESS_ARGUMENT(Tensor, attn_scores);
    CARDLESS_ARGUMENT(Tensor, attn_res);
    CARDLESS_ARGUMENT(Tensor, context);
    CARDLESS_ARGUMENT(Tensor, y_grad);
  };

  static std::array<Tensor, 11> Plan(Call call, const Arguments& in) {
    in.Accept(call);
    const Shape queries = in.ByHead(in.tgt_len, in.attn_dim_per_head);
    const Shape keys = in.ByHead(in.src_len, in.attn_dim_per_head);
    in.AcceptOperand(call, "query_res", in.query_res, queries);
    in.AcceptOperand(call, "key_res", in.key_res, keys);
    in.AcceptOperand(call, "value_res", in.value_res, keys);
    in.AcceptOperand(call, "attn_res", in.attn_res,
                     in.ByHead(in.tgt_len, in.src_len));
    AcceptDtypes(call, "attn_scores", in.attn_scores, 1 << in.softmax_dtype());
    AcceptShape(call, "attn_scores", in.attn_scores, in.attn_res.sizes());
    in.AcceptOperand(call, "context", in.context, in.query.sizes());
    in.AcceptOperand(call, "y_grad", in.y_grad, in.query.sizes());

    const Tensor of_context = HeadsOfMerged(
        call, LayerProduct(call, in.y_grad, in.out_proj_weight), queries);
    const Tensor of_scores = StoredScoresGradient(
        call,
        in.Dropped(call, ScoresOfHeads(call, of_context, in.value_res),
                   in.dropout_mask),
        in.attn_scores);
    // Each of these lists has an item for each of the four projections.
    const std::array of_outputs = {
        in.Scaled(call, MergedProduct(call, of_scores, in.key_res)),
        MergedProduct(call, HeadsTransposed(of_scores), in.query_res),
        MergedProduct(call, HeadsTransposed(in.attn_res), of_context),
        in.y_grad};
    const std::array inputs = {in.query, in.key, in.value, in.context};
    const std::array weights = {in.query_weight, in.key_weight,
                                in.value_weight};
    std::array<Tensor, 11> results;
    for (int i = 0; i < 4; ++i) {
      results[i] = LayerProduct(call, of_outputs[i].Arrange({1, 0}), inputs[i]);
      if (i < 3) results[4 + i] = LayerProduct(call, of_outputs[i], weights[i]);
      results[7 + i] =
          Invoke(call, "aten::sum.dim_IntList", of_outputs[i], Shape{0}, true);
    }
    return results;
  }
};

}  // namespace

CARDLESS_EXPORT(MultiHeadAttention, MultiHeadAttentionBackward);

}  // namespace cardless
