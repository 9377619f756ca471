// Attention over the pairs of a graph, as in the Floyd-Warshall algorithm. The
// pair (i, k) attends to each pivot j, whose key and value are the sums of
// those of (i, j) and of (j, k). Tensors are [batch, heads, i, k, features].
//
// The two halves of a score belong to GEMMs with different batches, so this
// cannot use the attention engine, and stores the scores.

#include <array>
#include <cstdint>

#include "core/plugin/contraction.h"
#include "core/plugin/invoke.h"
#include "core/plugin/pointwise.h"
#include "ops/ascend/attention/joined.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

constexpr char kFloydOperands[] =
    "Tensor query_ik, Tensor key_ij, Tensor value_ij, Tensor key_jk, Tensor "
    "value_jk, ";
constexpr char kFloydOptions[] =
    "*, Tensor? atten_mask=None, float scale_value=1.) -> (Tensor, Tensor, "
    "Tensor";
constexpr int64_t kFloydCopies = 8;

template <int kOperands>
using FloydFormula = Pointwise<kOperands, Promote::kCommon, 1 << kCardlessF32>;

// A hidden score is finite, so a row that hides every pivot averages them all.
struct FloydScore : FloydFormula<2> {
  static auto Apply(auto product, auto hides, auto scale) {
    return Select(hides == 0, product * scale, -3e38);
  }
};

struct FloydWeight : FloydFormula<3> {
  static auto Apply(auto score, auto greatest, auto total) {
    return Select(score - greatest < -64, 0, Exp(score - greatest)) / total;
  }
};

struct FloydScoreGradient : FloydFormula<3> {
  static auto Apply(auto weight, auto gradient, auto mean, auto scale) {
    return weight * (gradient - mean) * scale;
  }
};

Tensor SwapPair(Tensor x) { return x.Arrange({0, 1, 3, 2, 4}); }
Tensor SwapMatrix(Tensor x) { return x.Arrange({0, 1, 2, 4, 3}); }

// Returns x[i] by_i[i] + x[:, k] by_k[k], where each term is a GEMM.
Tensor PairProduct(Call call, Dtype dtype, Tensor x, Tensor by_i, Tensor by_k) {
  const Shape sizes = x.sizes().First(4) + Shape{by_i.size(4)};
  const Tensor first = Contract(call, {.batch = 3},
                                call.Temporary(kCardlessF32, sizes), x, by_i);
  const Tensor sum = call.Temporary(dtype, sizes);
  Contract(call, {.batch = 3}, SwapPair(sum), SwapPair(x), by_k,
           SwapPair(first));
  return sum;
}

// Returns the dot product of each pair's `x` with each pivot's vector.
Tensor DotPivots(Call call, Tensor x, Tensor ij, Tensor jk) {
  return PairProduct(call, kCardlessF32, x, SwapMatrix(ij),
                     SwapMatrix(SwapPair(jk)));
}

// Returns the weighted sum of each pair's pivots.
Tensor SumPivots(Call call, Tensor weights, Tensor ij, Tensor jk) {
  return PairProduct(call, ij.dtype(), weights, ij, SwapPair(jk));
}

struct FloydArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, query_ik);
  CARDLESS_ARGUMENT(Tensor, key_ij);
  CARDLESS_ARGUMENT(Tensor, value_ij);
  CARDLESS_ARGUMENT(Tensor, key_jk);
  CARDLESS_ARGUMENT(Tensor, value_jk);
  CARDLESS_ARGUMENT(Tensor, atten_mask);
  CARDLESS_ARGUMENT(double, scale_value);

  Tensor Scores(Call call) const {
    AcceptDtypes(call, "query_ik", query_ik, kHalves | 1 << kCardlessF32);
    AcceptRank(call, "query_ik", query_ik, 5);
    AcceptRank(call, "key_ij", key_ij, 5);
    AcceptNonEmpty(call, "key_ij", key_ij);
    const Shape pairs = query_ik.sizes();
    const int64_t pivots = key_ij.size(3);
    AcceptDtypeOf(call, "key_ij", key_ij, "query_ik", query_ik);
    AcceptShape(call, "key_ij", key_ij,
                pairs.First(3) + Shape{pivots, pairs[4]});
    AcceptLike(call, "value_ij", value_ij, "key_ij", key_ij);
    AcceptDtypeOf(call, "key_jk", key_jk, "query_ik", query_ik);
    AcceptShape(call, "key_jk", key_jk,
                pairs.First(2) + Shape{pivots} + pairs.From(3));
    AcceptLike(call, "value_jk", value_jk, "key_jk", key_jk);
    AcceptDtypes(call, "atten_mask", atten_mask, kBools | 1 << kCardlessU8);
    AcceptShape(call, "atten_mask", atten_mask,
                {pairs[0], 1, pairs[2], 1, pivots});
    return Map<FloydScore>(
        call, {DotPivots(call, query_ik, key_ij, key_jk),
               Value(call.Cast(atten_mask, kCardlessF32)).Or(0), scale_value});
  }

  Shape StatisticSizes() const {
    return query_ik.sizes().First(4) + Shape{kFloydCopies};
  }
};

struct FloydAttention {
  static constexpr auto kOp = "npu::npu_fused_floyd_attention";
  static constexpr char kStart[] = "(";
  static constexpr char kEnd[] = ")";
  static constexpr auto kSignature =
      kJoined<kStart, kFloydOperands, kFloydOptions, kEnd>;
  static constexpr auto kBackward =
      "query_ik, key_ij, value_ij, key_jk, value_jk: "
      "npu_fused_floyd_attention_backward(grad2, query_ik, key_ij, value_ij, "
      "key_jk, value_jk, result2, result0, result1, atten_mask, scale_value)";
  static constexpr auto kSizes = "*[resized(query_ik, -1, 8)] * 2, query_ik";

  static std::array<Tensor, 3> Plan(Call call, const FloydArguments& in) {
    const Tensor scores = in.Scores(call);
    const Tensor maxima = Invoke(call, "aten::amax", scores, Shape{4}, true);
    const Tensor totals =
        Invoke(call, "aten::sum.dim_IntList",
               Map<FloydWeight>(call, {scores, maxima, 1}), Shape{4}, true);
    const Tensor weights =
        Map<FloydWeight>(call, {scores, maxima, totals},
                         call.Temporary(in.query_ik.dtype(), scores.sizes()));
    return {
        call.Copy(call.Result(0, kCardlessF32, in.StatisticSizes()), maxima),
        call.Copy(call.Result(1, kCardlessF32, in.StatisticSizes()), totals),
        SumPivots(call, weights, in.value_ij, in.value_jk)};
  }
};

struct FloydAttentionBackward {
  static constexpr auto kOp = "npu::npu_fused_floyd_attention_backward";
  static constexpr char kStart[] = "(Tensor grad_output, ";
  static constexpr char kSaved[] =
      "Tensor attention_out, Tensor softmax_max, Tensor softmax_sum, ";
  static constexpr char kEnd[] = ", Tensor, Tensor)";
  static constexpr auto kSignature =
      kJoined<kStart, kFloydOperands, kSaved, kFloydOptions, kEnd>;
  static constexpr auto kSizes = "query_ik, key_ij, value_ij, key_jk, value_jk";

  struct Arguments : FloydArguments {
    CARDLESS_ARGUMENT(Tensor, grad_output);
    CARDLESS_ARGUMENT(Tensor, attention_out);
    CARDLESS_ARGUMENT(Tensor, softmax_max);
    CARDLESS_ARGUMENT(Tensor, softmax_sum);
  };

  static std::array<Tensor, 5> Plan(Call call, const Arguments& in) {
    const Tensor scores = in.Scores(call);
    const Dtype dtype = in.query_ik.dtype();
    AcceptLike(call, "grad_output", in.grad_output, "query_ik", in.query_ik);
    AcceptLike(call, "attention_out", in.attention_out, "query_ik",
               in.query_ik);
    const auto saved = [&](const char* name, Tensor statistic) {
      AcceptDtypes(call, name, statistic, 1 << kCardlessF32);
      AcceptShape(call, name, statistic, in.StatisticSizes());
      return statistic.Narrow(4, 0, 1);
    };
    const Tensor weights =
        Map<FloydWeight>(call, {scores, saved("softmax_max", in.softmax_max),
                                saved("softmax_sum", in.softmax_sum)});
    const Tensor means = Invoke(
        call, "aten::sum.dim_IntList",
        Invoke(call, "aten::mul.Tensor",
               call.Cast(in.grad_output, kCardlessF32), in.attention_out),
        Shape{4}, true);
    const Tensor of_scores = Map<FloydScoreGradient>(
        call,
        {weights, DotPivots(call, in.grad_output, in.value_ij, in.value_jk),
         means, in.scale_value},
        call.Temporary(dtype, scores.sizes()));
    const auto of_ij = [&](Tensor by_pivot, Tensor x) {
      return Contract(call, {.batch = 3},
                      call.Temporary(dtype, in.key_ij.sizes()),
                      SwapMatrix(by_pivot), x);
    };
    const auto of_jk = [&](Tensor by_pivot, Tensor x) {
      const Tensor sums = call.Temporary(dtype, in.key_jk.sizes());
      Contract(call, {.batch = 3}, SwapPair(sums),
               SwapMatrix(SwapPair(by_pivot)), SwapPair(x));
      return sums;
    };
    const Tensor rounded = call.Cast(weights, dtype);
    return {SumPivots(call, of_scores, in.key_ij, in.key_jk),
            of_ij(of_scores, in.query_ik), of_ij(rounded, in.grad_output),
            of_jk(of_scores, in.query_ik), of_jk(rounded, in.grad_output)};
  }
};

}  // namespace

CARDLESS_EXPORT(FloydAttention, FloydAttentionBackward);

}  // namespace cardless
