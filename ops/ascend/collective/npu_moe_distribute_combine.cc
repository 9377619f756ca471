// Returns the experts' rows to the ranks of their tokens, and sums the rows of
// each token by their weights. An inactive token gets zeros.
//
// The routes are worked out again from `expert_ids`. They have to agree with
// `ep_send_counts`, and make the other results of the dispatch redundant.

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "ops/ascend/collective/expert_ranks.h"
#include "ops/ascend/experts/rows.h"
#include "ops/ascend/quantization/elements.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"
#include "ops/lib/common/vectors.h"

namespace cardless {
namespace {

constexpr DtypeSet kCombinedDtypes = kHalves | 1 << kCardlessF32;

struct CombineArguments : ExpertRankArguments {
  CARDLESS_ARGUMENT(Tensor, expand_x);
  CARDLESS_ARGUMENT(Tensor, ep_send_counts);
  CARDLESS_ARGUMENT(Tensor, tp_send_counts);
  CARDLESS_ARGUMENT(Tensor, expand_scales);
  CARDLESS_ARGUMENT(Tensor, shared_expert_x);
  CARDLESS_ARGUMENT(int64_t, comm_quant_mode);
};

// Adds the arguments that the first version of the schema reserves.
template <typename Base>
struct WithReservedOptions : Base {
  CARDLESS_ARGUMENT(Tensor, expand_idx);
  CARDLESS_ARGUMENT(Tensor, activation_scale);
  CARDLESS_ARGUMENT(Tensor, weight_scale);
  CARDLESS_ARGUMENT(Tensor, group_list);
  CARDLESS_ARGUMENT(int64_t, out_dtype);
  CARDLESS_ARGUMENT(int64_t, group_list_type);

  void AcceptReserved(Call call) const {
    AcceptDtypes(call, "expand_idx", expand_idx, kIntIndex);
    AcceptDefault(call, "activation_scale", !activation_scale);
    AcceptDefault(call, "weight_scale", !weight_scale);
    AcceptDefault(call, "group_list", !group_list);
    AcceptDefault(call, "out_dtype", out_dtype == 0);
    AcceptDefault(call, "group_list_type", group_list_type == 0);
  }
};

struct CombineV2Arguments : WithSpecialExperts<CombineArguments> {
  CARDLESS_ARGUMENT(Tensor, ori_x);
  CARDLESS_ARGUMENT(Tensor, const_expert_alpha_1);
  CARDLESS_ARGUMENT(Tensor, const_expert_alpha_2);
  CARDLESS_ARGUMENT(Tensor, const_expert_v);
};

// Writes the weighted sum of the rows that this rank has for each token.
template <typename T>
struct SumArrivals {
  void operator()(Run run, View<float> sums, View<const T> rows,
                  View<const int64_t> slots, View<const float> weights) const {
    const int64_t width = sums.size(1);
    const int64_t choices = weights.size(1);
    run.ForEach(sums.size(0), width, [&](int64_t token) {
      float* const sum = sums.data() + token * width;
      std::fill_n(sum, width, 0);
      for (int64_t j = 0; j < choices; ++j) {
        const int64_t slot = slots.data()[token * choices + j];
        if (slot == kNoRow) continue;
        const T* const row = rows.data() + slot * width;
        const float weight = weights.row(token)[j];
        ForEachVector<kLanesFor<float>>(width, [&](int64_t i, auto... count) {
          StoreLanes(sum + i,
                     LoadLanes(sum + i, count...) +
                         LoadLanes(row + i, count...) * weight,
                     count...);
        });
      }
    });
  }
};

// Rounds `rows` as if they were sent in int8, with a scale for every 8 values.
Tensor ThroughInt8(Call call, Tensor rows) {
  constexpr int64_t kBlock = 8;
  AcceptMultiple(call, "expand_x", rows, 1, kBlock);
  const auto [levels, scales] =
      Invoke<2>(call, "npu::npu_dynamic_quant",
                call.Reshape(rows, {rows.numel() / kBlock, kBlock}));
  return call.Reshape(Invoke(call, "aten::mul.Tensor", levels,
                             call.Cast(scales, rows.dtype()).Unsqueeze(1)),
                      rows.sizes());
}

// Rounds `rows` as if they were sent in float8, with MX scales.
Tensor ThroughMx(Call call, Tensor rows, const ElementType& element) {
  const auto [values, scales] = Invoke<2>(call, "npu::npu_dynamic_mx_quant",
                                          rows, -1, "rint", element.code);
  return Invoke(call, "npu::npu_anti_mx_quant", values, scales, -1,
                elements::kFloat32.torch_code, element.code);
}

void CheckSendCounts(Run run, View<const int32_t> given,
                     View<const int64_t> ends) {
  for (int64_t i = 0; i < ends.numel(); ++i) {
    if (given.row(0)[i] == ends.data()[i]) continue;
    return run.Fail(kCardlessRuntimeError, "entry ", i,
                    " of `ep_send_counts` is ", given.row(0)[i],
                    ", but dispatching with these `expert_ids` and "
                    "`x_active_mask` gives ",
                    ends.data()[i]);
  }
}

// Returns the sums for this rank's tokens, in float32.
Tensor Combined(Call call, const CombineArguments& in, SpecialExperts special,
                Tensor elastic_info) {
  const ExpertRanks ranks(call, in, special);
  Tensor rows = in.expand_x;
  AcceptRank(call, "expand_x", rows, 2);
  AcceptDtypes(call, "expand_x", rows, kCombinedDtypes);
  call.Check(rows.size(0) >= ranks.capacity(), "`expand_x` has ", rows.size(0),
             " rows, but needs the ", ranks.capacity(), " of the dispatch");
  AcceptRank(call, "ep_send_counts", in.ep_send_counts, 1);
  AcceptDtypes(call, "ep_send_counts", in.ep_send_counts, kIntIndex);
  const int64_t counts = ranks.local_experts() * in.ep_world_size;
  call.Check(in.ep_send_counts.size(0) >= counts, "`ep_send_counts` has ",
             in.ep_send_counts.size(0), " entries, but needs ", counts);
  AcceptDtypes(call, "tp_send_counts", in.tp_send_counts, kIntIndex);
  AcceptDtypes(call, "expand_scales", in.expand_scales, kFloats);
  AcceptValues(call, "comm_quant_mode", in.comm_quant_mode, {0, 2, 3, 4});

  const Shape sizes = {in.expert_ids.size(0), rows.size(1)};
  const Tensor shared = in.shared_expert_x;
  AcceptDtypeOf(call, "shared_expert_x", shared, "expand_x", rows);
  AcceptRanks(call, "shared_expert_x", shared, 2, 3);
  if (shared &&
      (shared.size(-1) != sizes[1] || shared.numel() != sizes.Product()))
    AcceptShape(call, "shared_expert_x", shared, sizes);
  if (in.comm_quant_mode == 2) rows = ThroughInt8(call, rows);
  if (in.comm_quant_mode > 2)
    rows =
        ThroughMx(call, rows,
                  in.comm_quant_mode == 3 ? elements::kE5M2 : elements::kE4M3);

  const Arrivals arrivals = ranks.Exchange(call, in, elastic_info);
  Launch(
      call, [](Run run, auto... views) { CheckSendCounts(run, views...); },
      Reads(in.ep_send_counts), Reads(arrivals.ends));
  const Tensor slots =
      Invert(call, arrivals.pairs, ranks.tokens() * ranks.choices());
  const Tensor weights = ranks.GatherWeights(call, in);
  const Tensor parts = call.Temporary(kCardlessF32, {ranks.tokens(), sizes[1]});
  call.Dispatch<kCombinedDtypes>(rows.dtype(), [&]<typename T>() {
    Launch(call, SumArrivals<T>(), Writes(parts), Reads(call.Flatten(rows)),
           Reads(slots), Reads(weights));
  });
  const Tensor sums =
      Collective(call, "_c10d_functional::reduce_scatter_tensor", parts, "sum",
                 in.ep_world_size, in.group_ep)
          .Narrow(0, 0, sizes[0]);
  return shared ? Invoke(call, "aten::add.Tensor", sums,
                         call.Reshape(shared, sizes))
                : sums;
}

// A copy expert returns its token x, and a constant one a x + b v.
struct AddSpecialExperts {
  void operator()(Run run, View<float> sums, View<const int64_t> experts,
                  View<const bool> active, View<const float> weights,
                  View<const float> tokens, View<const float> a,
                  View<const float> b, View<const float> v) const {
    const int64_t width = sums.size(1);
    run.ForEach(sums.size(0), width, [&](int64_t token) {
      const Row<float> sum = sums.row(token);
      const Row<const float> x = tokens.row(token);
      for (int64_t j = 0; j < experts.size(1); ++j) {
        const int64_t expert = experts.row(token)[j];
        if (expert < first_copy || expert >= end) continue;
        if (active && !active.row(token)[j]) continue;
        const float weight = weights.row(token)[j];
        const int64_t c = expert - first_constant;
        if (c < 0) {
          for (int64_t i = 0; i < width; ++i) sum[i] += weight * x[i];
          continue;
        }
        const Row<const float> rows[] = {a.row(c), b.row(c), v.row(c)};
        for (int64_t i = 0; i < width; ++i)
          sum[i] += weight * (rows[0][i] * x[i] + rows[1][i] * rows[2][i]);
      }
    });
  }

  int64_t first_copy;
  int64_t first_constant;
  int64_t end;
};

Tensor CombinedV2(Call call, const CombineV2Arguments& in) {
  const SpecialExperts special = in.AcceptSpecialExperts(call);
  if (special.copies + special.constants == 0)
    return Combined(call, in, special, in.elastic_info);
  AcceptRank(call, "expand_x", in.expand_x, 2);
  AcceptRank(call, "expert_ids", in.expert_ids, 2);
  const int64_t width = in.expand_x.size(1);
  Require(call, "ori_x", in.ori_x, "for copy and constant experts");
  AcceptDtypeOf(call, "ori_x", in.ori_x, "expand_x", in.expand_x);
  AcceptShape(call, "ori_x", in.ori_x, {in.expert_ids.size(0), width});
  // Releases of the kernel take either one factor per expert or a row of them.
  const auto table = [&](const char* name, Tensor tensor) {
    if (special.constants == 0) return Tensor();
    Require(call, name, tensor, "for constant experts");
    AcceptDtypeOf(call, name, tensor, "expand_x", in.expand_x);
    const Shape sizes = {special.constants, width};
    AcceptShape(call, name, tensor, sizes.First(tensor.rank() == 1 ? 1 : 2));
    tensor = call.Cast(tensor, kCardlessF32);
    return tensor.rank() == 1 ? tensor.Unsqueeze(1).Expand(sizes) : tensor;
  };
  const Tensor a = table("const_expert_alpha_1", in.const_expert_alpha_1);
  const Tensor b = table("const_expert_alpha_2", in.const_expert_alpha_2);
  const Tensor v = table("const_expert_v", in.const_expert_v);
  const Tensor sums = Combined(call, in, special, in.elastic_info);
  const int64_t first_copy = in.moe_expert_num + special.zeros;
  const int64_t first_constant = first_copy + special.copies;
  Launch(call,
         AddSpecialExperts{first_copy, first_constant,
                           first_constant + special.constants},
         Updates(sums), Reads(call.Cast(in.expert_ids, kCardlessI64)),
         Reads(ExpertRanks::ActivePairs(in)),
         Reads(call.Cast(in.expert_scales, kCardlessF32)),
         Reads(call.Cast(in.ori_x, kCardlessF32)), Reads(a), Reads(b),
         Reads(v));
  return sums;
}

struct DistributeCombine {
  static constexpr auto kOp = "npu::npu_moe_distribute_combine";
  static constexpr auto kSignature =
      "(Tensor expand_x, Tensor expert_ids, Tensor expand_idx, "
      "Tensor ep_send_counts, Tensor expert_scales, str group_ep, "
      "int ep_world_size, int ep_rank_id, int moe_expert_num, *, "
      "Tensor? tp_send_counts=None, Tensor? x_active_mask=None, "
      "Tensor? activation_scale=None, Tensor? weight_scale=None, "
      "Tensor? group_list=None, Tensor? expand_scales=None, "
      "Tensor? shared_expert_x=None, str group_tp=\"\", int tp_world_size=0, "
      "int tp_rank_id=0, int expert_shard_type=0, int shared_expert_num=1, "
      "int shared_expert_rank_num=0, int global_bs=0, int out_dtype=0, "
      "int comm_quant_mode=0, int group_list_type=0) -> Tensor";
  static constexpr auto kSizes = "[expert_ids.size(0), expand_x.size(1)]";

  using Arguments = WithReservedOptions<CombineArguments>;

  static Tensor Plan(Call call, const Arguments& in) {
    in.AcceptReserved(call);
    return call.Cast(Combined(call, in, {}, {}), in.expand_x.dtype());
  }
};

struct DistributeCombineV2 {
  static constexpr auto kOp = "npu::npu_moe_distribute_combine_v2";
  static constexpr auto kSignature =
      "(Tensor expand_x, Tensor expert_ids, Tensor assist_info_for_combine, "
      "Tensor ep_send_counts, Tensor expert_scales, str group_ep, "
      "int ep_world_size, int ep_rank_id, int moe_expert_num, *, "
      "Tensor? tp_send_counts=None, Tensor? x_active_mask=None, "
      "Tensor? expand_scales=None, Tensor? shared_expert_x=None, "
      "Tensor? elastic_info=None, Tensor? ori_x=None, "
      "Tensor? const_expert_alpha_1=None, Tensor? const_expert_alpha_2=None, "
      "Tensor? const_expert_v=None, Tensor? performance_info=None, "
      "str group_tp=\"\", int tp_world_size=0, int tp_rank_id=0, "
      "int expert_shard_type=0, int shared_expert_num=1, "
      "int shared_expert_rank_num=0, int global_bs=0, int comm_quant_mode=0, "
      "str comm_alg=\"\", int zero_expert_num=0, int copy_expert_num=0, "
      "int const_expert_num=0, bool enable_pre_reduce=True) -> Tensor";
  static constexpr auto kSizes = DistributeCombine::kSizes;
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : CombineV2Arguments {
    CARDLESS_ARGUMENT(Tensor, assist_info_for_combine);
    CARDLESS_ARGUMENT(Tensor, performance_info);
    // This only chooses the order of the sums.
    CARDLESS_ARGUMENT(bool, enable_pre_reduce);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    AcceptDtypes(call, "assist_info_for_combine", in.assist_info_for_combine,
                 kIntIndex);
    AcceptPerformanceInfo(call, in.performance_info, in.ep_world_size);
    return call.Cast(CombinedV2(call, in), in.expand_x.dtype());
  }
};

struct DistributeCombineAddRmsNorm {
  static constexpr auto kOp = "npu::npu_moe_distribute_combine_add_rms_norm";
  static constexpr auto kSignature =
      "(Tensor expand_x, Tensor expert_ids, Tensor expand_idx, "
      "Tensor ep_send_counts, Tensor expert_scales, Tensor residual_x, "
      "Tensor gamma, str group_ep, int ep_world_size, int ep_rank_id, "
      "int moe_expert_num, *, Tensor? tp_send_counts=None, "
      "Tensor? x_active_mask=None, Tensor? activation_scale=None, "
      "Tensor? weight_scale=None, Tensor? group_list=None, "
      "Tensor? expand_scales=None, Tensor? shared_expert_x=None, "
      "Tensor? elastic_info=None, Tensor? ori_x=None, "
      "Tensor? const_expert_alpha_1=None, Tensor? const_expert_alpha_2=None, "
      "Tensor? const_expert_v=None, str group_tp=\"\", int tp_world_size=0, "
      "int tp_rank_id=0, int expert_shard_type=0, int shared_expert_num=1, "
      "int shared_expert_rank_num=0, int global_bs=0, int out_dtype=0, "
      "int comm_quant_mode=0, int group_list_type=0, str comm_alg=\"\", "
      "float norm_eps=1e-06, int zero_expert_num=0, int copy_expert_num=0, "
      "int const_expert_num=0) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "residual_x, [residual_x.size(0), 1, 1], residual_x";

  struct Arguments : WithReservedOptions<CombineV2Arguments> {
    CARDLESS_ARGUMENT(Tensor, residual_x);
    CARDLESS_ARGUMENT(Tensor, gamma);
    CARDLESS_ARGUMENT(double, norm_eps);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    in.AcceptReserved(call);
    AcceptRank(call, "expand_x", in.expand_x, 2);
    AcceptRank(call, "expert_ids", in.expert_ids, 2);
    const int64_t width = in.expand_x.size(1);
    AcceptDtypeOf(call, "residual_x", in.residual_x, "expand_x", in.expand_x);
    AcceptShape(call, "residual_x", in.residual_x,
                {in.expert_ids.size(0), 1, width});
    AcceptDtypes(call, "gamma", in.gamma, kFloats);
    AcceptShape(call, "gamma", in.gamma, {width});
    const auto [normed, inverse_rms, sum] = Invoke<3>(
        call, "npu::npu_add_rms_norm", CombinedV2(call, in).Unsqueeze(1),
        call.Cast(in.residual_x, kCardlessF32),
        call.Cast(in.gamma, kCardlessF32), in.norm_eps);
    const Dtype dtype = in.residual_x.dtype();
    return {call.Cast(normed, dtype), inverse_rms, call.Cast(sum, dtype)};
  }
};

}  // namespace

CARDLESS_EXPORT(DistributeCombine, DistributeCombineV2,
                DistributeCombineAddRmsNorm);

}  // namespace cardless
