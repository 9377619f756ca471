// Routing for deployments in which a logical expert has several physical
// copies.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>

#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "core/plugin/pointwise.h"
#include "ops/ascend/attention/joined.h"
#include "ops/ascend/experts/groups.h"
#include "ops/ascend/experts/rows.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// Replaces each logical expert with one of its copies, of which it has
// counts[expert] in its row of `table`. If `ranks` is positive, each copy
// serves a run of ranks. Otherwise the tokens take turns.
struct ChooseCopies {
  void operator()(Run run, View<int64_t> out, View<const int64_t> experts,
                  View<const int64_t> counts, View<const int64_t> table) const {
    const int64_t k = experts.size(1);
    run.ForEach(experts.size(0), k, [&](int64_t token) {
      for (int64_t j = 0; j < k; ++j) {
        int64_t& chosen = out.row(token)[j];
        const int64_t expert = chosen = experts.row(token)[j];
        if (expert < 0 || expert >= table.size(0)) {
          return run.Fail(kCardlessIndexError, "`expert_ids` holds ", expert,
                          ", but `", name, "` has ", table.size(0), " rows");
        }
        const int64_t count = std::max(counts.row(0)[expert], least_count);
        if (count < 1 || count > table.size(1)) {
          return run.Fail(kCardlessIndexError, "`", name, "` gives expert ",
                          expert, " ", count, " copies, but only 1 to ",
                          table.size(1), " are accepted");
        }
        chosen = table.row(expert)[ranks > 0 ? rank / ((ranks - 1) / count + 1)
                                             : token % count];
      }
    });
  }

  Tensor Apply(Call call, Tensor experts, Tensor counts, Tensor table) const {
    const Tensor out = call.Temporary(kCardlessI64, experts.sizes());
    Launch(call, *this, Writes(out), Reads(call.Cast(experts, kCardlessI64)),
           Reads(call.Cast(counts, kCardlessI64)),
           Reads(call.Cast(table, kCardlessI64)));
    return out;
  }

  const char* name;
  int64_t least_count = INT64_MIN;
  int64_t rank = 0;
  int64_t ranks = 0;
};

struct UpdateExpert {
  static constexpr auto kOp = "npu::npu_moe_update_expert";
  static constexpr auto kSignature =
      "(Tensor expert_ids, Tensor eplb_table, *, Tensor? expert_scales=None, "
      "Tensor? pruning_threshold=None, Tensor? active_mask=None, "
      "int local_rank_id=-1, int world_size=-1, int balance_mode=0) -> "
      "(Tensor, Tensor)";
  static constexpr auto kSizes = "expert_ids";

  static std::array<Tensor, 2> Plan(Call call, Tensor experts, Tensor table,
                                    Tensor scales, Tensor thresholds,
                                    Tensor mask, int64_t rank, int64_t ranks,
                                    int64_t balance_mode) {
    AcceptRank(call, "expert_ids", experts, 2);
    AcceptDtypes(call, "expert_ids", experts, kAnyIndex);
    AcceptRank(call, "eplb_table", table, 2);
    AcceptDtypes(call, "eplb_table", table, kAnyIndex);
    AcceptNonEmpty(call, "eplb_table", table);
    AcceptValues(call, "balance_mode", balance_mode, {0, 1});
    ChooseCopies choice = {.name = "eplb_table"};
    if (balance_mode == 0) {
      AcceptRange(call, "world_size", ranks, 1);
      AcceptRange(call, "local_rank_id", rank, 0, ranks - 1);
      choice.rank = rank;
      choice.ranks = ranks;
    }
    const Tensor kept = Unpruned(call, experts, scales, thresholds, mask);
    const Tensor copies = choice.Apply(call, experts, table.Arrange({0}),
                                       table.Narrow(1, 1, table.size(1) - 1));
    return {call.Cast(copies, experts.dtype()), kept};
  }

  // Keeps a choice if its share of the token's weights reaches its threshold.
  static Tensor Unpruned(Call call, Tensor experts, Tensor scales,
                         Tensor thresholds, Tensor mask) {
    if (!scales && !thresholds && !mask)
      return Fill<kBools>(call, call.Result(1, kCardlessBool, experts.sizes()),
                          true);
    Require(call, "expert_scales", scales, "for pruning");
    Require(call, "pruning_threshold", thresholds, "for pruning");
    AcceptDtypes(call, "expert_scales", scales, kFloats);
    AcceptShape(call, "expert_scales", scales, experts.sizes());
    AcceptDtypes(call, "pruning_threshold", thresholds, kFloats);
    const int64_t k = experts.size(1);
    AcceptShape(call, "pruning_threshold", thresholds,
                thresholds.rank() == 2 ? Shape{1, k} : Shape{k});
    AcceptDtypes(call, "active_mask", mask, kBools);
    AcceptShape(call, "active_mask", mask, {experts.size(0)});
    scales = call.Cast(scales, LaneType(scales.dtype()));
    const Tensor totals =
        Invoke(call, "aten::sum.dim_IntList", scales, Shape{1}, true);
    const Tensor kept =
        Invoke(call, "aten::ge.Tensor", scales,
               Invoke(call, "aten::mul.Tensor", totals, thresholds));
    return mask ? Invoke(call, "aten::logical_and", kept, mask.Unsqueeze(1))
                : kept;
  }
};

inline constexpr char kAddTopKDivStart[] =
    "(Tensor x, Tensor add_num, *, Tensor? mapping_num=None, "
    "Tensor? mapping_table=None, str? activation_type=None, int group_num=1, "
    "int group_topk=1, int n=1, int k=1, bool is_norm=True, float scale=1, "
    "bool enable_expert_mapping=False";

struct BiasedSigmoid : Pointwise<2, Promote::kCommon, 1 << kCardlessF32> {
  static auto Apply(auto x, auto bias) {
    const auto score = Sigmoid(x);
    return std::array{score, score + bias};
  }
};

// Chooses groups and then experts in one kernel, because decoding calls it with
// so few tokens that a launch for each step would take most of the time.
struct ChooseInGroups {
  // Orders by descending score, and then by index.
  struct Entry {
    friend bool operator<(Entry a, Entry b) {
      return a.score > b.score || (a.score == b.score && a.index < b.index);
    }

    static Entry Of(float score, int64_t index) {
      return {std::isnan(score) ? INFINITY : score, index};
    }

    float score;
    int64_t index;
  };

  void operator()(Run run, View<float> weights, View<int64_t> experts,
                  View<const float> scores, View<const float> biased) const {
    const int64_t count = scores.size(1);
    const int64_t size = count / groups;
    const int64_t k = weights.size(1);
    run.ForRanges(scores.size(0), 4 * count, [&](int64_t begin, int64_t end) {
      auto* const entries = run.Scratch<Entry>(count);
      auto* const worths = run.Scratch<Entry>(groups);
      for (int64_t token = begin; token < end; ++token) {
        const Row<const float> row = biased.row(token);
        for (int64_t i = 0; i < count; ++i) entries[i] = Entry::Of(row[i], i);
        for (int64_t group = 0; group < groups; ++group) {
          Entry* const first = entries + group * size;
          std::partial_sort(first, first + terms, first + size);
          float sum = 0;
          for (int64_t i = 0; i < terms; ++i) sum += first[i].score;
          worths[group] = Entry::Of(sum, group);
        }
        std::sort(worths, worths + groups);
        for (int64_t place = kept_groups; place < groups; ++place) {
          Entry* const first = entries + worths[place].index * size;
          for (int64_t i = 0; i < size; ++i) first[i].score = 0;
        }
        std::partial_sort(entries, entries + k, entries + count);
        const Row<float> out = weights.row(token);
        float total = 0;
        for (int64_t j = 0; j < k; ++j) {
          experts.row(token)[j] = entries[j].index;
          total += out[j] = scores.row(token)[entries[j].index];
        }
        for (int64_t j = 0; normalizes && j < k; ++j)
          out[j] = out[j] / total * scale;
      }
    });
  }

  int64_t groups;
  int64_t kept_groups;
  int64_t terms;  // A group is worth the sum of this many of its best scores.
  bool normalizes;
  float scale;
};

// DeepSeek's gate: a sigmoid, a bias that only affects the choice, and groups.
struct AddTopKDiv {
  static constexpr auto kOp = "atb::npu_fused_add_topk_div";
  static constexpr char kEnd[] = ") -> (Tensor, Tensor)";
  static constexpr auto kSignature = kJoined<kAddTopKDivStart, kEnd>;
  static constexpr auto kSizes = "[x.size(0), k]";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x);
    CARDLESS_ARGUMENT(Tensor, add_num);
    CARDLESS_ARGUMENT(Tensor, mapping_num);
    CARDLESS_ARGUMENT(Tensor, mapping_table);
    CARDLESS_ARGUMENT(std::optional<Text>, activation_type);
    CARDLESS_ARGUMENT(int64_t, group_num);
    CARDLESS_ARGUMENT(int64_t, group_topk);
    CARDLESS_ARGUMENT(int64_t, n);
    CARDLESS_ARGUMENT(int64_t, k);
    CARDLESS_ARGUMENT(bool, is_norm);
    CARDLESS_ARGUMENT(double, scale);
    CARDLESS_ARGUMENT(bool, enable_expert_mapping);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    AcceptRank(call, "x", in.x, 2);
    AcceptDtypes(call, "x", in.x, kFloats);
    const int64_t count = in.x.size(1);
    AcceptDtypes(call, "add_num", in.add_num, kFloats);
    AcceptShape(call, "add_num", in.add_num, {count});
    if (in.activation_type) {
      AcceptWords(call, "activation_type", *in.activation_type,
                  {"activation_sigmoid"});
    }
    const int64_t size = AcceptGroups(call, "group_num", in.group_num, count);
    AcceptRange(call, "group_topk", in.group_topk, 1, in.group_num);
    AcceptRange(call, "n", in.n, 1, size);
    AcceptRange(call, "k", in.k, 1, count);

    const auto [scores, biased] = Map<BiasedSigmoid>(
        call,
        {call.Cast(in.x, kCardlessF32), call.Cast(in.add_num, kCardlessF32)},
        call.Temporary(kCardlessF32, in.x.sizes()),
        call.Temporary(kCardlessF32, in.x.sizes()));
    const Shape sizes = {in.x.size(0), in.k};
    AcceptShape(call, "y", call.Destination(0), sizes);
    AcceptShape(call, "indices", call.Destination(1), sizes);
    const Tensor weights = call.Temporary(kCardlessF32, sizes);
    Tensor experts = call.Temporary(kCardlessI64, sizes);
    Launch(call,
           ChooseInGroups{in.group_num, in.group_topk, in.n, in.is_norm,
                          static_cast<float>(in.scale)},
           Writes(weights), Writes(experts), Reads(scores), Reads(biased));
    if (in.enable_expert_mapping) {
      const char* const when = "with `enable_expert_mapping`";
      Require(call, "mapping_num", in.mapping_num, when);
      Require(call, "mapping_table", in.mapping_table, when);
      AcceptDtypes(call, "mapping_num", in.mapping_num, kAnyIndex);
      AcceptShape(call, "mapping_num", in.mapping_num, {count});
      AcceptDtypes(call, "mapping_table", in.mapping_table, kAnyIndex);
      AcceptRank(call, "mapping_table", in.mapping_table, 2);
      AcceptShape(call, "mapping_table", in.mapping_table,
                  {count, in.mapping_table.size(1)});
      experts = ChooseCopies{.name = "mapping_num", .least_count = 1}.Apply(
          call, experts, in.mapping_num, in.mapping_table);
    }
    return {weights, Int32Result(call, 1, experts)};
  }
};

struct AddTopKDivOut : AddTopKDiv {
  static constexpr auto kOp = "atb::npu_fused_add_topk_div.out";
  static constexpr char kEnd[] =
      ", Tensor(a!) y, Tensor(b!) indices) -> (Tensor(a!), Tensor(b!))";
  static constexpr auto kSignature = kJoined<kAddTopKDivStart, kEnd>;
  static constexpr auto kSizes = "y, indices";
};

}  // namespace

CARDLESS_EXPORT(UpdateExpert, AddTopKDiv, AddTopKDivOut);

}  // namespace cardless
