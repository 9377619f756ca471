// Says which rank receives which token when experts are spread over ranks.
//
// Every rank gathers the routes of all ranks, and picks out its own. No size
// then depends on a value, so the host never waits and a graph can capture the
// exchange, as on the card.
//
// A token has one choice for each of its experts, followed by one for each
// shared expert that lives on a rank. A pair is a token of any rank with one of
// its choices, numbered as in ops/ascend/experts/rows.h.

#ifndef CARDLESS_OPS_ASCEND_COLLECTIVE_EXPERT_RANKS_H_
#define CARDLESS_OPS_ASCEND_COLLECTIVE_EXPERT_RANKS_H_

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "ops/ascend/collective/exchanges.h"
#include "ops/ascend/experts/rows.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The arguments that dispatching and combining have in common.
struct ExpertRankArguments : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, expert_ids);
  CARDLESS_ARGUMENT(Tensor, x_active_mask);
  CARDLESS_ARGUMENT(Tensor, expert_scales);
  CARDLESS_ARGUMENT(Text, group_ep);
  CARDLESS_ARGUMENT(int64_t, ep_world_size);
  CARDLESS_ARGUMENT(int64_t, ep_rank_id);
  CARDLESS_ARGUMENT(int64_t, moe_expert_num);
  // A group of one rank needs no name.
  CARDLESS_ARGUMENT(Text, group_tp);
  CARDLESS_ARGUMENT(int64_t, tp_world_size);
  CARDLESS_ARGUMENT(int64_t, tp_rank_id);
  CARDLESS_ARGUMENT(int64_t, expert_shard_type);
  CARDLESS_ARGUMENT(int64_t, shared_expert_num);
  CARDLESS_ARGUMENT(int64_t, shared_expert_rank_num);
  CARDLESS_ARGUMENT(int64_t, global_bs);
};

// The experts that need no rank. Their numbers follow those of the others, in
// this order.
struct SpecialExperts {
  int64_t zeros = 0;
  int64_t copies = 0;
  int64_t constants = 0;
};

// Adds the arguments that came with the second versions of the operators.
template <typename Base>
struct WithSpecialExperts : Base {
  CARDLESS_ARGUMENT(Tensor, elastic_info);
  // The algorithms differ only in the path that the data takes.
  CARDLESS_ARGUMENT(Text, comm_alg);
  CARDLESS_ARGUMENT(int64_t, zero_expert_num);
  CARDLESS_ARGUMENT(int64_t, copy_expert_num);
  CARDLESS_ARGUMENT(int64_t, const_expert_num);

  SpecialExperts AcceptSpecialExperts(Call call) const {
    AcceptRange(call, "zero_expert_num", zero_expert_num, 0, INT32_MAX);
    AcceptRange(call, "copy_expert_num", copy_expert_num, 0, INT32_MAX);
    AcceptRange(call, "const_expert_num", const_expert_num, 0, INT32_MAX);
    return {zero_expert_num, copy_expert_num, const_expert_num};
  }
};

// The card adds its waiting times to `performance_info`. Simulated ranks have
// no such times, so it keeps its values.
inline void AcceptPerformanceInfo(Call call, Tensor info, int64_t ranks) {
  AcceptDtypes(call, "performance_info", info, kLongIndex);
  AcceptShape(call, "performance_info", info, {ranks});
}

// What one rank's experts receive, in the order of expert, rank and token.
struct Arrivals {
  Tensor pairs;  // One for each row of the capacity, or kNoRow.
  Tensor ends;   // The cumulative row counts, as [local experts, ranks].
};

class ExpertRanks {
 public:
  ExpertRanks(Call call, const ExpertRankArguments& in, SpecialExperts special)
      : ranks_(in.ep_world_size),
        rank_(in.ep_rank_id),
        experts_(in.moe_expert_num),
        all_experts_(experts_ + special.zeros + special.copies +
                     special.constants),
        shared_ranks_(in.shared_expert_rank_num),
        shared_(shared_ranks_ > 0 ? in.shared_expert_num : 0) {
    AcceptRank(call, "expert_ids", in.expert_ids, 2);
    AcceptDtypes(call, "expert_ids", in.expert_ids, kAnyIndex);
    AcceptNonEmpty(call, "expert_ids", in.expert_ids);
    const Shape sizes = in.expert_ids.sizes();
    AcceptDtypes(call, "expert_scales", in.expert_scales, kFloats);
    AcceptShape(call, "expert_scales", in.expert_scales, sizes);
    const Tensor mask = in.x_active_mask;
    AcceptDtypes(call, "x_active_mask", mask, kBools);
    AcceptShape(call, "x_active_mask", mask,
                sizes.First(mask && mask.rank() == 1 ? 1 : 2));
    AcceptRange(call, "ep_world_size", ranks_, 1, INT16_MAX);
    AcceptRange(call, "ep_rank_id", rank_, 0, ranks_ - 1);
    AcceptRange(call, "tp_world_size", in.tp_world_size, 0, 2);
    NotImplementedIf(call, in.tp_world_size == 2, "a `tp_world_size` of 2");
    AcceptValues(call, "tp_rank_id", in.tp_rank_id, {0, 1});
    AcceptValues(call, "expert_shard_type", in.expert_shard_type, {0});
    AcceptRange(call, "shared_expert_rank_num", shared_ranks_, 0, ranks_ - 1);
    AcceptRange(call, "shared_expert_num", in.shared_expert_num,
                shared_ranks_ > 0, std::max<int64_t>(shared_ranks_, 1));
    call.Check(shared_ == 0 || shared_ranks_ % shared_ == 0,
               "`shared_expert_num` is ", shared_,
               ", but has to divide `shared_expert_rank_num`, ", shared_ranks_);
    AcceptRange(call, "moe_expert_num", experts_, 1, INT32_MAX / 2);
    call.Check(experts_ % (ranks_ - shared_ranks_) == 0, "`moe_expert_num` is ",
               experts_, ", which does not divide among ",
               ranks_ - shared_ranks_, " ranks");
    AcceptRange(call, "global_bs", in.global_bs, 0, INT32_MAX);
    k_ = sizes[1];
    batch_ = in.global_bs == 0 ? sizes[0] : in.global_bs / ranks_;
    call.Check(in.global_bs % ranks_ == 0 && batch_ >= sizes[0],
               "`global_bs` is ", in.global_bs,
               ", but has to be 0, or `ep_world_size` times the largest batch, "
               "which has at least ",
               sizes[0], " tokens");
  }

  int64_t batch() const { return batch_; }
  int64_t tokens() const { return batch_ * ranks_; }
  int64_t choices() const { return k_ + shared_; }
  int64_t shared_experts() const { return shared_; }
  bool is_shared() const { return rank_ < shared_ranks_; }
  int64_t local_experts() const {
    return is_shared() ? 1 : experts_ / (ranks_ - shared_ranks_);
  }

  // Returns the most rows that this rank can receive.
  int64_t capacity() const {
    return is_shared() ? batch_ * ((ranks_ - 1) / replicas() + 1)
                       : tokens() * std::min(local_experts(), k_);
  }

  // Returns the first local expert's row in a table that lists the shared
  // experts before the others.
  int64_t first_table_row() const {
    return is_shared() ? rank_ / replicas() : shared_ + first_place();
  }

  // Gathers one row per token from all ranks. A short batch is padded with
  // copies of its first row, which no route names.
  Tensor Gather(Call call, Tensor rows, Text group) const {
    const int64_t count = rows.size(0);
    if (count < batch_) {
      const Tensor padded =
          call.Temporary(rows.dtype(), Shape{batch_} + rows.sizes().From(1));
      call.Copy(padded.Narrow(0, 0, count), rows);
      call.Copy(padded.Narrow(0, count, batch_ - count), rows.Narrow(0, 0, 1));
      rows = padded;
    }
    return AllGather(call, rows, ranks_, group);
  }

  // Gathers the float32 weight of every pair. A shared expert's is 1.
  Tensor GatherWeights(Call call, const ExpertRankArguments& in) const {
    const Tensor weights =
        call.Temporary(kCardlessF32, {in.expert_ids.size(0), choices()});
    if (shared_ > 0) Invoke(call, "aten::fill_.Scalar", weights, 1);
    call.Copy(weights.Narrow(1, 0, k_), in.expert_scales);
    return Gather(call, weights, in.group_ep);
  }

  // Returns the flags of the pairs that take part, with the shape of
  // `expert_ids`, or an absent tensor if all do.
  static Tensor ActivePairs(const ExpertRankArguments& in) {
    const Tensor mask = in.x_active_mask;
    if (!mask || mask.rank() == 2) return mask;
    return mask.Unsqueeze(1).Expand(in.expert_ids.sizes());
  }

  Arrivals Exchange(Call call, const ExpertRankArguments& in,
                    Tensor elastic_info) const {
    AcceptDtypes(call, "elastic_info", elastic_info, kIntIndex);
    AcceptShape(call, "elastic_info", elastic_info, {4 + 2 * ranks_});
    NotImplementedIf(call, elastic_info && shared_ranks_ > 0,
                     "`elastic_info` with shared experts on ranks");
    const Tensor routes =
        call.Temporary(kCardlessI32, {1, batch_ * choices() + 1});
    Launch(
        call, [*this](Run run, auto... views) { Route(run, views...); },
        Writes(routes), Reads(call.Cast(in.expert_ids, kCardlessI64)),
        Reads(ActivePairs(in)), Reads(elastic_info));
    const Arrivals arrivals = {
        call.Temporary(kCardlessI64, {capacity()}),
        call.Temporary(kCardlessI64, {local_experts(), ranks_})};
    Launch(
        call, [*this](Run run, auto... views) { Sort(run, views...); },
        Writes(arrivals.pairs), Writes(arrivals.ends),
        Reads(AllGather(call, routes, ranks_, in.group_ep)));
    return arrivals;
  }

 private:
  int64_t replicas() const { return shared_ranks_ / shared_; }

  // A place is an expert's number, or `experts_` plus the rank of a replica of
  // a shared expert.
  int64_t first_place() const {
    return is_shared() ? experts_ + rank_
                       : (rank_ - shared_ranks_) * local_experts();
  }

  // Writes the place of each of this rank's pairs, and then its `ep_rank_id`.
  void Route(Run run, View<int32_t> routes, View<const int64_t> experts,
             View<const bool> active, View<const int32_t> elastic_info) const {
    std::fill_n(routes.data(), routes.numel(), kNoRow);
    routes.data()[routes.numel() - 1] = static_cast<int32_t>(rank_);
    if (elastic_info && elastic_info.row(0)[0] != 0 &&
        elastic_info.row(0)[1] != ranks_) {
      return run.Fail(kCardlessNotImplemented,
                      "cardless does not implement an `elastic_info` that "
                      "removes ranks");
    }
    for (int64_t token = 0; token < experts.size(0); ++token) {
      int32_t* const places = routes.data() + token * choices();
      bool is_active = false;
      for (int64_t j = 0; j < k_; ++j) {
        if (active && !active.row(token)[j]) continue;
        is_active = true;
        const int64_t expert = experts.row(token)[j];
        if (expert < 0 || expert >= all_experts_) {
          return run.Fail(kCardlessIndexError, "`expert_ids` holds ", expert,
                          ", but only 0 to ", all_experts_ - 1,
                          " are accepted");
        }
        if (expert < experts_) places[j] = static_cast<int32_t>(expert);
      }
      for (int64_t i = 0; is_active && i < shared_; ++i) {
        places[k_ + i] = static_cast<int32_t>(experts_ + i * replicas() +
                                              rank_ % replicas());
      }
    }
  }

  // Sorts the pairs that come to this rank, by counting them.
  void Sort(Run run, View<int64_t> pairs, View<int64_t> ends,
            View<const int32_t> routes) const {
    const int64_t count = batch_ * choices();
    const int64_t first = first_place();
    const int64_t locals = local_experts();
    const auto for_each_arrival = [&](auto body) {
      for (int64_t rank = 0; rank < ranks_; ++rank) {
        const Row<const int32_t> places = routes.row(rank);
        for (int64_t i = 0; i < count; ++i) {
          const int64_t local = places[i] - first;
          if (local >= 0 && local < locals)
            body(ends.data()[local * ranks_ + rank], rank * count + i);
        }
      }
    };
    std::fill_n(pairs.data(), pairs.numel(), kNoRow);
    std::fill_n(ends.data(), ends.numel(), 0);
    for (int64_t rank = 0; rank < ranks_; ++rank) {
      if (routes.row(rank)[count] == rank) continue;
      return run.Fail(kCardlessRuntimeError, "rank ", rank,
                      " of `group_ep` gave the `ep_rank_id` ",
                      routes.row(rank)[count]);
    }
    for_each_arrival([](int64_t& size, int64_t) { ++size; });
    int64_t total = 0;
    for (int64_t i = 0; i < ends.numel(); ++i)
      total += std::exchange(ends.data()[i], total);
    if (total > capacity()) {
      std::fill_n(ends.data(), ends.numel(), 0);
      return run.Fail(kCardlessRuntimeError, "this rank receives ", total,
                      " rows but has room for ", capacity(),
                      ", because a row of `expert_ids` repeats an expert");
    }
    for_each_arrival(
        [&](int64_t& end, int64_t pair) { pairs.data()[end++] = pair; });
  }

  int64_t ranks_;
  int64_t rank_;
  int64_t experts_;
  int64_t all_experts_;
  int64_t shared_ranks_;
  int64_t shared_;
  int64_t k_ = 0;
  int64_t batch_ = 0;  // The most tokens of any rank.
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_COLLECTIVE_EXPERT_RANKS_H_
