// BERT's attention between its projections. The operands are [batch, heads,
// sequence, features], and the output is [batch * sequence, heads * features].

#include <array>

#include "ops/ascend/attention/joined.h"
#include "ops/ascend/attention/stored_scores.h"

namespace cardless {
namespace {

constexpr char kScoreForward[] =
    "(Tensor query_layer, Tensor key_layer, Tensor value_layer, Tensor "
    "attention_mask, Scalar scale, float keep_prob, bool "
    "query_transpose=False, bool key_transpose=False, bool "
    "bmm_score_transpose_a=False, bool bmm_score_transpose_b=False, bool "
    "value_transpose=False, bool dx_transpose=False) -> ";

struct ScoreArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, query_layer);
  CARDLESS_ARGUMENT(Tensor, key_layer);
  CARDLESS_ARGUMENT(Tensor, value_layer);
  CARDLESS_ARGUMENT(Value, scale);
  CARDLESS_ARGUMENT(double, keep_prob);
  CARDLESS_ARGUMENT(bool, query_transpose);
  CARDLESS_ARGUMENT(bool, key_transpose);
  CARDLESS_ARGUMENT(bool, value_transpose);
  CARDLESS_ARGUMENT(bool, dx_transpose);

  void Accept(Call call, bool transposes_scores = false) const {
    NotImplementedIf(call,
                     query_transpose || key_transpose || value_transpose ||
                         dx_transpose || transposes_scores,
                     "the arguments that transpose");
    AcceptDtypes(call, "query_layer", query_layer, kHalves | 1 << kCardlessF32);
    AcceptRank(call, "query_layer", query_layer, 4);
    AcceptLike(call, "key_layer", key_layer, "query_layer", query_layer);
    AcceptLike(call, "value_layer", value_layer, "query_layer", query_layer);
    call.Check(keep_prob >= 0 && keep_prob <= 1, "`keep_prob` is ", keep_prob,
               ", but has to be between 0 and 1");
  }
};

struct AttentionScoreForward {
  static constexpr auto kOp = "npu::npu_fused_attention_score_fwd";
  static constexpr char kEnd[] = "(Tensor, Tensor, Tensor)";
  static constexpr auto kSignature = kJoined<kScoreForward, kEnd>;
  static constexpr auto kBackward =
      "query_layer, key_layer, value_layer: "
      "npu_fused_attention_score_backward(grad0, result1, query_layer, "
      "key_layer, value_layer, result2, scale, keep_prob, query_transpose, "
      "key_transpose, value_transpose, dx_transpose)";
  static constexpr auto kSizes =
      "b, n, s, d = query_layer.shape\n"
      "[b * s, n * d], [b, n, s, s], [b * n * s * s]";
  static constexpr bool kRandom = true;

  struct Arguments : ScoreArguments {
    CARDLESS_ARGUMENT(Tensor, attention_mask);
    CARDLESS_ARGUMENT(bool, bmm_score_transpose_a);
    CARDLESS_ARGUMENT(bool, bmm_score_transpose_b);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    in.Accept(call, in.bmm_score_transpose_a || in.bmm_score_transpose_b);
    const Tensor probabilities = StoredProbabilities(
        call, in.query_layer, in.key_layer, in.scale.number(), "attention_mask",
        in.attention_mask, in.query_layer.dtype());
    const auto [weights, mask] = Invoke<2>(call, "npu::_dropout_with_byte_mask",
                                           probabilities, 1 - in.keep_prob);
    return {MergedProduct(call, weights, in.value_layer), probabilities,
            call.Flatten(mask)};
  }
};

// This drops what a backward pass would need, so only the operator above has
// gradients.
struct AttentionScore {
  static constexpr auto kOp = "npu::npu_fused_attention_score";
  static constexpr char kEnd[] = "Tensor";
  static constexpr auto kSignature = kJoined<kScoreForward, kEnd>;
  static constexpr auto kSizes =
      "b, n, s, d = query_layer.shape\n[b * s, n * d]";
  static constexpr bool kRandom = true;

  static Tensor Plan(Call call, const AttentionScoreForward::Arguments& in) {
    return AttentionScoreForward::Plan(call, in)[0];
  }
};

// This gives the gradients merged like the output.
struct AttentionScoreGrad {
  static constexpr auto kOp = "npu::npu_fused_attention_score_grad";
  static constexpr auto kSignature =
      "(Tensor grad_output, Tensor softmax_output, Tensor query_layer, Tensor "
      "key_layer, Tensor value_layer, Tensor mask, Scalar scale, float "
      "keep_prob, bool query_transpose=False, bool key_transpose=False, bool "
      "value_transpose=False, bool dx_transpose=False) -> (Tensor, Tensor, "
      "Tensor)";
  static constexpr auto kSizes = "grad_output";

  struct Arguments : ScoreArguments {
    CARDLESS_ARGUMENT(Tensor, grad_output);
    CARDLESS_ARGUMENT(Tensor, softmax_output);
    CARDLESS_ARGUMENT(Tensor, mask);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    in.Accept(call);
    const Shape sizes = in.query_layer.sizes();
    AcceptDtypeOf(call, "grad_output", in.grad_output, "query_layer",
                  in.query_layer);
    AcceptShape(call, "grad_output", in.grad_output,
                {sizes[0] * sizes[2], sizes[1] * sizes[3]});
    const Tensor of_output = HeadsOfMerged(call, in.grad_output, sizes);
    const Tensor of_weights = ScoresOfHeads(call, of_output, in.value_layer);
    AcceptLike(call, "softmax_output", in.softmax_output, "query_layer",
               of_weights);
    const auto dropped = [&](Tensor x) {
      return Invoke(call, "npu::_dropout_with_byte_mask_backward", x, in.mask,
                    1 - in.keep_prob);
    };
    const Tensor of_products = Invoke(
        call, "aten::mul.Scalar",
        StoredScoresGradient(call, dropped(of_weights), in.softmax_output),
        in.scale.number());
    return {MergedProduct(call, of_products, in.key_layer),
            MergedProduct(call, HeadsTransposed(of_products), in.query_layer),
            MergedProduct(call, HeadsTransposed(dropped(in.softmax_output)),
                          of_output)};
  }
};

struct AttentionScoreBackward : AttentionScoreGrad {
  static constexpr auto kOp = "npu::npu_fused_attention_score_backward";
  static constexpr auto kSizes = "query_layer";

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    std::array gradients = AttentionScoreGrad::Plan(call, in);
    for (Tensor& gradient : gradients)
      gradient = HeadsOfMerged(call, gradient, in.query_layer.sizes());
    return gradients;
  }
};

}  // namespace

CARDLESS_EXPORT(AttentionScore, AttentionScoreForward, AttentionScoreGrad,
                AttentionScoreBackward);

}  // namespace cardless
