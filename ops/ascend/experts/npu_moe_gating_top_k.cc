// Top-k gating with a softmax or a sigmoid, an optional bias, and optional
// groups of experts.

#include <array>
#include <cstdint>

#include "core/plugin/invoke.h"
#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "ops/ascend/experts/groups.h"
#include "ops/ascend/experts/rows.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

constexpr int64_t kSoftmaxGate = 0;
constexpr int64_t kSigmoidGate = 1;

struct GateTotal : Summation<kWideFloats> {
  static auto Finish(auto sum, auto eps) { return sum + eps; }
};

Tensor ColumnFor(Call call, Tensor rows) {
  return call.Temporary(rows.dtype(), {rows.size(0), 1});
}

Tensor TotalOf(Call call, Tensor chosen, double eps) {
  return Reduce<GateTotal>(call, ColumnFor(call, chosen), chosen.dtype(),
                           {chosen}, eps);
}

// Looks up each token's experts by its id in the table `tid2eid`.
Tensor HashedExperts(Call call, Tensor input_ids, Tensor tid2eid, int64_t count,
                     int64_t k) {
  Require(call, "input_ids", input_ids, "with `tid2eid`");
  Require(call, "tid2eid", tid2eid, "with `input_ids`");
  AcceptDtypes(call, "input_ids", input_ids, kAnyIndex);
  AcceptShape(call, "input_ids", input_ids, {count});
  AcceptDtypes(call, "tid2eid", tid2eid, kAnyIndex);
  AcceptRank(call, "tid2eid", tid2eid, 2);
  AcceptShape(call, "tid2eid", tid2eid, {tid2eid.size(0), k});
  return call.Cast(Invoke(call, "aten::index_select", tid2eid, 0, input_ids),
                   kCardlessI64);
}

struct GatingTopK : Pointwise<2, Promote::kCommon, kWideFloats> {
  static constexpr auto kOp = "npu::npu_moe_gating_top_k";
  static constexpr auto kSignature =
      "(Tensor x, int k, *, Tensor? bias=None, Tensor? input_ids=None, "
      "Tensor? tid2eid=None, int k_group=1, int group_count=1, "
      "int group_select_mode=0, int renorm=0, int norm_type=0, "
      "bool out_flag=False, float routed_scaling_factor=1.0, float eps=1e-20) "
      "-> (Tensor, Tensor, Tensor)";
  static constexpr auto kBackward =
      "x: npu_moe_gating_top_k_backward(result2, grad0, result1, renorm, "
      "norm_type, routed_scaling_factor, eps)";
  static constexpr auto kSizes = "[x.size(0), k], [x.size(0), k], x";
  static auto Apply(auto score, auto total, auto factor) {
    return score / total * factor;
  }

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x);
    CARDLESS_ARGUMENT(int64_t, k);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(Tensor, input_ids);
    CARDLESS_ARGUMENT(Tensor, tid2eid);
    CARDLESS_ARGUMENT(int64_t, k_group);
    CARDLESS_ARGUMENT(int64_t, group_count);
    CARDLESS_ARGUMENT(int64_t, group_select_mode);
    CARDLESS_ARGUMENT(int64_t, renorm);
    CARDLESS_ARGUMENT(int64_t, norm_type);
    CARDLESS_ARGUMENT(bool, out_flag);
    CARDLESS_ARGUMENT(double, routed_scaling_factor);
    CARDLESS_ARGUMENT(double, eps);
  };

  // The scores are returned whatever `out_flag` says, because the backward pass
  // needs them.
  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    AcceptRank(call, "x", in.x, 2);
    AcceptDtypes(call, "x", in.x, kFloats);
    AcceptDtypes(call, "bias", in.bias, kFloats);
    AcceptShape(call, "bias", in.bias, {in.x.size(1)});
    const int64_t group_size =
        AcceptGroups(call, "group_count", in.group_count, in.x.size(1));
    AcceptRange(call, "k_group", in.k_group, 1, in.group_count);
    AcceptRange(call, "k", in.k, 1, in.k_group * group_size);
    AcceptRange(call, "group_select_mode", in.group_select_mode, 0,
                group_size > 1 ? 1 : 0);
    AcceptValues(call, "renorm", in.renorm, {0, 1});
    AcceptValues(call, "norm_type", in.norm_type, {kSoftmaxGate, kSigmoidGate});

    const Tensor logits = call.Cast(in.x, LaneType(in.x.dtype()));
    const Tensor scores =
        call.Copy(call.Result(2, logits.dtype(), in.x.sizes()),
                  in.norm_type == kSigmoidGate
                      ? Invoke(call, "aten::sigmoid", logits)
                      : Invoke(call, "aten::_softmax", logits, 1, false));
    Tensor experts;
    if (in.input_ids || in.tid2eid) {
      experts =
          HashedExperts(call, in.input_ids, in.tid2eid, in.x.size(0), in.k);
    } else {
      // The bias affects which experts are chosen, but not their weights.
      Tensor biased =
          in.bias ? Invoke(call, "aten::add.Tensor", scores, in.bias) : scores;
      if (in.k_group < in.group_count) {
        if (!in.bias)
          biased =
              call.Copy(call.Temporary(scores.dtype(), in.x.sizes()), scores);
        KeepBestGroups(call, biased, in.group_count, 1 + in.group_select_mode,
                       in.k_group, -__builtin_inf());
      }
      experts = Invoke<2>(call, "aten::topk", biased, in.k)[1];
    }
    const Tensor chosen = Invoke(call, "aten::gather", scores, 1, experts);
    // A sigmoid's weights are divided by their sum whatever `renorm` says.
    const Value total = in.norm_type == kSigmoidGate || in.renorm == 1
                            ? Value(TotalOf(call, chosen, in.eps))
                            : Value(1);
    return {Map<GatingTopK>(call, {chosen, total, in.routed_scaling_factor},
                            call.Result(0, in.x.dtype(), chosen.sizes())),
            Int32Result(call, 1, experts), scores};
  }
};

struct GatingTopKBackward : Pointwise<4, Promote::kCommon, kWideFloats> {
  static constexpr auto kOp = "npu::npu_moe_gating_top_k_backward";
  static constexpr auto kSignature =
      "(Tensor x_norm, Tensor grad_y, Tensor expertIdx, *, int renorm=0, "
      "int norm_type=0, float routed_scaling_factor=1.0, float eps=1e-20) -> "
      "Tensor";
  static constexpr auto kSizes = "x_norm";
  static auto Apply(auto grad, auto score, auto dot, auto total, auto factor) {
    return factor * (grad - dot / total) / total * score * (1 - score);
  }

  static Tensor Plan(Call call, Tensor scores, Tensor grad, Tensor experts,
                     int64_t renorm, int64_t norm_type, double factor,
                     double eps) {
    AcceptRank(call, "x_norm", scores, 2);
    AcceptDtypes(call, "x_norm", scores, kFloats);
    AcceptRank(call, "grad_y", grad, 2);
    AcceptDtypes(call, "grad_y", grad, kFloats);
    AcceptShape(call, "grad_y", grad, {scores.size(0), grad.size(1)});
    AcceptDtypes(call, "expertIdx", experts, kAnyIndex);
    AcceptShape(call, "expertIdx", experts, grad.sizes());
    AcceptValues(call, "renorm", renorm, {0, 1});
    AcceptValues(call, "norm_type", norm_type, {kSoftmaxGate, kSigmoidGate});
    NotImplementedIf(call, norm_type == kSoftmaxGate,
                     "the gradient for `norm_type` 0");

    const Dtype type = LaneType(scores.dtype());
    scores = call.Cast(scores, type);
    const Tensor out = call.Result(0, grad.dtype(), scores.sizes());
    experts = call.Cast(experts, kCardlessI64);
    const Tensor chosen = Invoke(call, "aten::gather", scores, 1, experts);
    const Tensor dot = Reduce<InnerProduct<kWideFloats>>(
        call, ColumnFor(call, chosen), type, {grad, chosen});
    const Tensor grad_chosen = Map<GatingTopKBackward>(
        call, {grad, chosen, dot, TotalOf(call, chosen, eps), factor},
        call.Temporary(type, chosen.sizes()));
    const Tensor zeros =
        Fill<kWideFloats>(call, call.Temporary(type, scores.sizes()), 0);
    return call.Copy(
        out, Invoke(call, "aten::scatter_add", zeros, 1, experts, grad_chosen));
  }
};

}  // namespace

CARDLESS_EXPORT(GatingTopK, GatingTopKBackward);

}  // namespace cardless
