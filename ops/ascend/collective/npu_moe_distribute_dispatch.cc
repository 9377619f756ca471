// Sends each token to the ranks that hold its experts, and may quantize it on
// the way. Rows past those that arrived are zero.

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "ops/ascend/attention/joined.h"
#include "ops/ascend/collective/expert_ranks.h"
#include "ops/ascend/experts/rows.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// These are the values of `quant_mode`.
enum DispatchQuantization : uint8_t {
  kAsIs,
  kStaticScales,
  kTokenScales,
  kGroupScales,
  kMxScales,
  kClippedMxScales
};

constexpr int64_t kAssistsPerRow = 128;
constexpr int64_t kRanksPerServer = 8;

struct DispatchArguments : ExpertRankArguments {
  CARDLESS_ARGUMENT(Tensor, x);
  CARDLESS_ARGUMENT(Tensor, scales);
  CARDLESS_ARGUMENT(int64_t, quant_mode);
  CARDLESS_ARGUMENT(int64_t, expert_token_nums_type);
};

Tensor ZeroResult(Call call, int result, Dtype dtype, int64_t count) {
  const Tensor zeros = call.Result(result, dtype, {count});
  Invoke(call, "aten::zero_", zeros);
  return zeros;
}

// Returns the quantized rows, and their scales or an absent tensor.
std::array<Tensor, 2> QuantizeTokens(Call call, Tensor rows, int64_t mode,
                                     Value dtype) {
  if (mode == kStaticScales) {
    NotImplementedIf(call, dtype.Or(1).number() != 1,
                     "`quant_mode` 1 with a `y_dtype` other than int8");
    return {call.Cast(Invoke(call, "aten::clamp",
                             Invoke(call, "aten::round", rows), -128, 127),
                      kCardlessI8),
            {}};
  }
  if (mode == kTokenScales) {
    return Invoke<2>(call, "npu::npu_dynamic_quant", rows, Value(), Value(),
                     dtype);
  }
  call.Check(!dtype.is_none(), "`y_dtype` is needed for `quant_mode` ", mode);
  if (mode == kGroupScales) {
    return Invoke<2>(call, "npu::npu_dynamic_block_quant", rows, 0.0, "rint",
                     dtype, 1, 128);
  }
  const auto [values, scales] =
      Invoke<2>(call, "npu::npu_dynamic_mx_quant", rows, -1, "rint", dtype);
  return {values, call.Reshape(scales, {rows.size(0), 2 * scales.size(1)})};
}

class Dispatcher {
 public:
  Dispatcher(Call call, const DispatchArguments& in, SpecialExperts special,
             Tensor elastic_info)
      : call_(call), in_(in), ranks_(call, in, special) {
    AcceptRank(call, "x", in.x, 2);
    AcceptShape(call, "x", in.x, {in.expert_ids.size(0), in.x.size(1)});
    AcceptValues(call, "expert_token_nums_type", in.expert_token_nums_type,
                 {0, 1});
    AcceptRange(call, "quant_mode", in.quant_mode, kAsIs, kClippedMxScales);
    NotImplementedIf(call, in.quant_mode == kClippedMxScales, "`quant_mode` 5");
    if (in.quant_mode != kAsIs) {
      AcceptDtypes(call, "x", in.x, kFloats);
      if (in.quant_mode == kStaticScales)
        Require(call, "scales", in.scales, "for `quant_mode` 1");
      AcceptDtypes(call, "scales", in.scales, kFloats);
      if (in.scales) AcceptBroadcast(call, "scales", in.scales, table_sizes());
    } else if (IsFloat(in.x.dtype())) {
      AcceptOnlyNone(call, "scales", in.scales, "for `quant_mode` 0");
    } else {
      Require(call, "scales", in.scales, "for an `x` that is quantized");
      AcceptRanks(call, "scales", in.scales, 1, 2);
      AcceptShape(call, "scales", in.scales,
                  Shape{in.x.size(0)} + in.scales.sizes().From(1));
    }
    arrivals_ = ranks_.Exchange(call, in, elastic_info);
  }

  std::array<Tensor, 7> Results(Tensor assists, Value y_dtype) const {
    const auto [rows, scales] = Tokens(y_dtype);
    return {
        rows,
        scales ? scales : ZeroResult(call_, 1, kCardlessF32, ranks_.capacity()),
        assists,
        ExpertCounts(),
        RankCounts(),
        ZeroResult(call_, 5, kCardlessI32, in_.tp_world_size),
        Weights()};
  }

  // Returns the rank, the token and the choice of each row, followed by zeros.
  Tensor Origins() const {
    const auto kernel = [ranks = ranks_](Run, View<int32_t> out,
                                         View<const int64_t> pairs) {
      int32_t* next = out.data();
      for (int64_t i = 0; i < pairs.numel() && pairs.data()[i] >= 0; ++i) {
        const int64_t token = pairs.data()[i] / ranks.choices();
        for (const int64_t part : {token / ranks.batch(), token % ranks.batch(),
                                   pairs.data()[i] % ranks.choices()})
          *next++ = static_cast<int32_t>(part);
      }
      std::fill(next, out.data() + out.numel(), 0);
    };
    const Tensor out = call_.Result(
        2, kCardlessI32,
        {std::max(in_.expert_ids.numel(), ranks_.capacity() * kAssistsPerRow)});
    Launch(call_, kernel, Writes(out), Reads(arrivals_.pairs));
    return out;
  }

  // Returns, for each of this rank's pairs, how many earlier ones have the same
  // expert.
  Tensor Ordinals() const {
    const auto kernel = [count = in_.moe_expert_num](
                            Run run, View<int32_t> out,
                            View<const int64_t> experts) {
      auto* const seen = run.Scratch<int32_t>(count);
      std::fill_n(seen, count, 0);
      for (int64_t i = 0; i < out.numel(); ++i) {
        const int64_t expert = experts.data()[i];
        out.data()[i] = expert >= 0 && expert < count ? seen[expert]++ : 0;
      }
    };
    const Tensor out = call_.Result(2, kCardlessI32, {in_.expert_ids.numel()});
    Launch(call_, kernel, Writes(out),
           Reads(FlatIndices(call_, in_.expert_ids)));
    return out;
  }

 private:
  Shape table_sizes() const {
    return {ranks_.shared_experts() + in_.moe_expert_num, in_.x.size(1)};
  }

  // Returns the arrivals' rows of a tensor that has a row for every token.
  Tensor Arrived(Tensor all) const {
    if (!all) return all;
    const Tensor matrix = all.rank() == 1 ? all.Unsqueeze(1) : all;
    return call_.Reshape(
        RowsAt(call_, RowsOfPairs(matrix, ranks_.choices()), arrivals_.pairs),
        Shape{ranks_.capacity()} + all.sizes().From(1));
  }

  std::array<Tensor, 2> Tokens(Value y_dtype) const {
    const Tensor all = ranks_.Gather(call_, in_.x, in_.group_ep);
    if (in_.quant_mode == kAsIs) {
      return {Arrived(all), in_.scales ? Arrived(ranks_.Gather(
                                             call_, in_.scales, in_.group_ep))
                                       : in_.scales};
    }
    if (!in_.scales) {
      const auto [rows, scales] =
          QuantizeTokens(call_, all, in_.quant_mode, y_dtype);
      return {Arrived(rows), Arrived(scales)};
    }
    // Each expert smooths with its own row of `scales`, so a token can be
    // quantized only once its expert is known.
    const auto kernel = [first = ranks_.first_table_row()](
                            Run, View<int64_t> out, View<const int64_t> ends) {
      int64_t row = 0;
      for (int64_t i = 0; i < ends.size(0); ++i) {
        while (row < ends.row(i)[ends.size(1) - 1])
          out.data()[row++] = first + i;
      }
      std::fill(out.data() + row, out.data() + out.numel(), kNoRow);
    };
    const Tensor experts = call_.Temporary(kCardlessI64, {ranks_.capacity()});
    Launch(call_, kernel, Writes(experts), Reads(arrivals_.ends));
    const Tensor table = call_.Cast(in_.scales, kCardlessF32);
    return QuantizeTokens(
        call_,
        Invoke(call_, "aten::mul.Tensor", Arrived(all),
               RowsAt(call_, table.Expand(table_sizes()), experts)),
        in_.quant_mode, y_dtype);
  }

  Tensor ExpertCounts() const {
    const int64_t count = ranks_.local_experts();
    const Tensor ends =
        arrivals_.ends.Narrow(1, in_.ep_world_size - 1, 1).Arrange({0});
    const Tensor out = call_.Copy(call_.Result(3, kCardlessI64, {count}), ends);
    if (in_.expert_token_nums_type == 1) {
      Invoke(call_, "aten::sub_.Tensor", out.Narrow(0, 1, count - 1),
             ends.Narrow(0, 0, count - 1));
    }
    return out;
  }

  // With `expert_scales` the card appends room for its exchange among servers.
  Tensor RankCounts() const {
    const int64_t count = arrivals_.ends.numel();
    const int64_t room = 2 * ranks_.tokens() * in_.expert_ids.size(1) *
                         (in_.ep_world_size / kRanksPerServer);
    const Tensor out = ZeroResult(call_, 4, kCardlessI32,
                                  count + (in_.expert_scales ? room : 0));
    call_.Copy(out.Narrow(0, 0, count), call_.Flatten(arrivals_.ends));
    return out;
  }

  Tensor Weights() const {
    if (!in_.expert_scales)
      return ZeroResult(call_, 6, kCardlessF32, ranks_.capacity());
    return call_.Flatten(RowsAt(
        call_, ranks_.GatherWeights(call_, in_).Unsqueeze(2), arrivals_.pairs));
  }

  Call call_;
  const DispatchArguments& in_;
  ExpertRanks ranks_;
  Arrivals arrivals_;
};

inline constexpr char kDispatchSizes[] =
    "ranks, shared, k = ep_world_size, shared_expert_rank_num, "
    "expert_ids.size(1)\n"
    "batch = global_bs // ranks if global_bs else x.size(0)\n"
    "local = 1 if ep_rank_id < shared else moe_expert_num // (ranks - shared)\n"
    "rows = batch * ((ranks - 1) // (shared // shared_expert_num) + 1 "
    "if ep_rank_id < shared else ranks * min(local, k))\n"
    "room = 0 if expert_scales is None else 2 * batch * ranks * k * "
    "(ranks // 8)\n"
    "width = fixed(x.size(1))\n"
    "scaled = [rows, width] if quant_mode > 2 else [rows] if quant_mode or "
    "scales is None else [rows, *scales.shape[1:]]\n"
    "[rows, width], scaled, ";
inline constexpr char kDispatchSizesEnd[] =
    ", [local], [local * ranks + room], [tp_world_size], [rows]";

struct DistributeDispatch {
  static constexpr auto kOp = "npu::npu_moe_distribute_dispatch";
  static constexpr auto kSignature =
      "(Tensor x, Tensor expert_ids, str group_ep, int ep_world_size, "
      "int ep_rank_id, int moe_expert_num, *, Tensor? scales=None, "
      "Tensor? x_active_mask=None, Tensor? expert_scales=None, "
      "str group_tp=\"\", int tp_world_size=0, int tp_rank_id=0, "
      "int expert_shard_type=0, int shared_expert_num=1, "
      "int shared_expert_rank_num=0, int quant_mode=0, int global_bs=0, "
      "int expert_token_nums_type=1) -> "
      "(Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr char kAssists[] = "[expert_ids.numel()]";
  static constexpr auto kSizes =
      kJoined<kDispatchSizes, kAssists, kDispatchSizesEnd>;

  using Arguments = DispatchArguments;

  static std::array<Tensor, 7> Plan(Call call, const Arguments& in) {
    AcceptRange(call, "quant_mode", in.quant_mode, kAsIs, kTokenScales);
    const Dispatcher dispatcher(call, in, {}, {});
    return dispatcher.Results(dispatcher.Ordinals(), {});
  }
};

struct DistributeDispatchV2 {
  static constexpr auto kOp = "npu::npu_moe_distribute_dispatch_v2";
  static constexpr auto kSignature =
      "(Tensor x, Tensor expert_ids, str group_ep, int ep_world_size, "
      "int ep_rank_id, int moe_expert_num, *, Tensor? scales=None, "
      "Tensor? x_active_mask=None, Tensor? expert_scales=None, "
      "Tensor? elastic_info=None, Tensor? performance_info=None, "
      "str group_tp=\"\", int tp_world_size=0, int tp_rank_id=0, "
      "int expert_shard_type=0, int shared_expert_num=1, "
      "int shared_expert_rank_num=0, int quant_mode=0, int global_bs=0, "
      "int expert_token_nums_type=1, str comm_alg=\"\", int zero_expert_num=0, "
      "int copy_expert_num=0, int const_expert_num=0, int? y_dtype=None, "
      "int? x_dtype=None, int? scales_dtype=None) -> "
      "(Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr char kAssists[] = "[max(expert_ids.numel(), 128 * rows)]";
  static constexpr auto kSizes =
      kJoined<kDispatchSizes, kAssists, kDispatchSizesEnd>;
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : WithSpecialExperts<DispatchArguments> {
    CARDLESS_ARGUMENT(Tensor, performance_info);
    CARDLESS_ARGUMENT(Value, y_dtype);
    // These name what the bytes of quantized tokens mean, which moving them
    // does not depend on.
    CARDLESS_ARGUMENT(Value, x_dtype);
    CARDLESS_ARGUMENT(Value, scales_dtype);
  };

  static std::array<Tensor, 7> Plan(Call call, const Arguments& in) {
    AcceptPerformanceInfo(call, in.performance_info, in.ep_world_size);
    const Dispatcher dispatcher(call, in, in.AcceptSpecialExperts(call),
                                in.elastic_info);
    return dispatcher.Results(dispatcher.Origins(), in.y_dtype);
  }
};

}  // namespace

CARDLESS_EXPORT(DistributeDispatch, DistributeDispatchV2);

}  // namespace cardless
