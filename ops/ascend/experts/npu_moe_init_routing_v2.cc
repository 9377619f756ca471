// Tokens in the order of their experts, perhaps quantised. What the card leaves
// unwritten is zero here.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/kernel.h"
#include "ops/ascend/experts/rows.h"
#include "ops/ascend/quantization/dynamic.h"
#include "ops/lib/common/refusals.h"
#include "ops/lib/sorting/bisect.h"

namespace cardless {
namespace {

constexpr int64_t kMostExperts = 10240;

// The vendor's `quant_mode` and `expert_tokens_num_type`.
enum RoutedAs : int8_t { kUnquantized = -1, kStaticInt8, kDynamicInt8 };
enum Tally : uint8_t { kRunningTotals, kCounts, kNonzeroCounts };

// Gives a slot to each pair whose expert is in [first, last).
class Routing {
 public:
  Routing(Call call, Tensor x, Tensor expert_idx, int64_t first, int64_t last,
          int64_t drop_pad_mode, int64_t capacity, int64_t active_num)
      : call_(call), x_(x), first_(first) {
    AcceptRank(call, "x", x, 2);
    k_ = AcceptExpertIdx(call, expert_idx, x);
    AcceptValues(call, "drop_pad_mode", drop_pad_mode, {0, 1});
    const int64_t count = expert_idx.numel();
    if (drop_pad_mode == 1) {
      AcceptRange(call, "expert_capacity", capacity, 1,
                  count > 0 ? x.size(0) : INT32_MAX);
      AcceptRange(call, "expert_num * expert_capacity", last * capacity, 0,
                  INT32_MAX);
      slot_sizes_ = {last, capacity};
    } else {
      AcceptRange(call, "active_num", active_num, -1);
      capacity = 0;
      slot_sizes_ = {active_num > 0 ? std::min(active_num, count) : count};
    }
    const auto [experts, pairs] = SortPairs(call, expert_idx);
    order_ = call.Temporary(kCardlessI64, {count});
    slots_ = call.Temporary(kCardlessI64, {count});
    sources_ = call.Temporary(kCardlessI64, slot_sizes_);
    owners_ = call.Temporary(kCardlessI64, slot_sizes_);
    counts_ = call.Temporary(kCardlessI64, {last - first});
    Launch(
        call, [=](Run, auto... views) { Assign(first, capacity, views...); },
        Reads(experts), Reads(pairs), Writes(order_), Writes(slots_),
        Writes(sources_), Writes(owners_), Writes(counts_));
  }

  // The pairs by expert, with those that have a slot first.
  Tensor order() const { return order_; }
  // Of each pair, or kNoRow.
  Tensor slots() const { return slots_; }

  // Writes how many pairs chose each expert, whether they were dropped or not.
  Tensor TallyResult(int result, Dtype dtype, Tally tally,
                     int64_t expert_num) const {
    const auto kernel = [tally, first = first_](Run, View<int64_t> out,
                                                View<const int64_t> counts) {
      int64_t* next = out.data();
      std::fill_n(next, out.numel(), 0);
      for (int64_t i = 0, total = 0; i < counts.size(0); ++i) {
        const int64_t count = counts.data()[i];
        if (tally == kNonzeroCounts && count == 0) continue;
        if (tally == kNonzeroCounts) *next++ = first + i;
        total += count;
        *next++ = tally == kRunningTotals ? total : count;
      }
    };
    const Shape sizes =
        tally == kNonzeroCounts ? Shape{expert_num, 2} : counts_.sizes();
    const Tensor wide = call_.Temporary(kCardlessI64, sizes);
    Launch(call_, kernel, Writes(wide), Reads(counts_));
    return call_.Copy(call_.Result(result, dtype, sizes), wide);
  }

  // Result 0, and a scale for each of its rows as result `scale_result`.
  std::array<Tensor, 2> Rows(int64_t quant_mode, Tensor scale, Tensor offset,
                             int scale_result) const {
    // Without tokens, the card does not look at these.
    if (x_.size(0) == 0) {
      scale = offset = {};
    } else {
      AcceptScales(quant_mode, scale, offset);
    }
    const bool is_plain = quant_mode == kUnquantized;
    AcceptDtypes(call_, "x", x_, is_plain ? kTokenDtypes : kFloats);
    const Tensor rows = call_.Result(0, is_plain ? x_.dtype() : kCardlessI8,
                                     slot_sizes_ + Shape{x_.size(1)});
    const Tensor scales =
        call_.Result(scale_result, kCardlessF32, {sources_.numel()});
    if (quant_mode == kDynamicInt8) {
      QuantizeRows(call_, rows, call_.Reshape(scales, slot_sizes_),
                   Smoothed(scale));
      return {rows, scales};
    }
    Route(rows, is_plain
                    ? x_
                    : Quantize(call_, call_.Temporary(kCardlessI8, x_.sizes()),
                               elements::kInt8, x_,
                               {.times = scale, .plus = offset}));
    if (is_plain && scale) {
      Route(scales.Unsqueeze(1), AsFloat32(call_, scale).Unsqueeze(1));
    } else {
      Fill<kWideFloats>(call_, scales, 0);
    }
    return {rows, scales};
  }

 private:
  // `sources` and `owners` are each slot's pair and expert, from `first` on.
  static void Assign(int64_t first, int64_t capacity,
                     View<const int64_t> experts, View<const int64_t> pairs,
                     View<int64_t> order, View<int64_t> slots,
                     View<int64_t> sources, View<int64_t> owners,
                     View<int64_t> counts) {
    for (const View<int64_t> map : {slots, sources, owners})
      std::fill_n(map.data(), map.numel(), kNoRow);
    std::fill_n(counts.data(), counts.size(0), 0);
    const int64_t count = pairs.size(0);
    const int64_t room = sources.numel();
    const int64_t begin = PartitionPoint(
        count, [&](int64_t i) { return experts.data()[i] < first; });
    std::rotate_copy(pairs.data(), pairs.data() + begin, pairs.data() + count,
                     order.data());
    for (int64_t i = begin; i < count; ++i) {
      const int64_t expert = experts.data()[i] - first;
      if (expert >= counts.size(0)) break;
      const int64_t place = counts.data()[expert]++;
      if (capacity > 0 && place >= capacity) continue;
      const int64_t slot = capacity > 0 ? expert * capacity + place : i - begin;
      slots.data()[pairs.data()[i]] = slot;
      if (slot >= room) continue;
      sources.data()[slot] = pairs.data()[i];
      owners.data()[slot] = expert;
    }
  }

  void AcceptScales(int64_t quant_mode, Tensor scale, Tensor offset) const {
    AcceptDtypes(call_, "scale", scale, kWideFloats);
    AcceptDtypes(call_, "offset", offset, kWideFloats);
    if (quant_mode == kStaticInt8) {
      Require(call_, "scale", scale, "with quant_mode=0");
      Require(call_, "offset", offset, "with quant_mode=0");
      AcceptShape(call_, "scale", scale, {1});
      AcceptShape(call_, "offset", offset, {1});
      return;
    }
    call_.Check(!offset, "`offset` has to be None, except with quant_mode=0");
    if (quant_mode == kUnquantized) {
      AcceptShape(call_, "scale", scale, {x_.size(0)});
    } else if (scale && scale.sizes() != Shape{1, x_.size(1)}) {
      AcceptShape(call_, "scale", scale, {counts_.size(0), x_.size(1)});
    }
  }

  void Route(Tensor out, Tensor tokens) const {
    TakeRows(call_, out, RowsOfPairs(tokens, k_), sources_);
  }

  Tensor Smoothed(Tensor scale) const {
    const Tensor rows = RowsAt(call_, RowsOfPairs(x_, k_), sources_);
    if (!scale) return rows;
    if (scale.size(0) > 1) scale = RowsAt(call_, scale, owners_);
    return Rescaled(call_, rows, {.times = scale});
  }

  Call call_;
  Tensor x_;
  int64_t first_;
  int64_t k_;
  Shape slot_sizes_;
  Tensor order_;
  Tensor slots_;
  Tensor sources_;
  Tensor owners_;
  Tensor counts_;
};

struct InitRoutingV2 {
  static constexpr auto kOp = "npu::npu_moe_init_routing_v2";
  static constexpr auto kSignature =
      "(Tensor x, Tensor expert_idx, *, Tensor? scale=None, "
      "Tensor? offset=None, int active_num=-1, int expert_capacity=-1, "
      "int expert_num=-1, int drop_pad_mode=0, int expert_tokens_num_type=0, "
      "bool expert_tokens_num_flag=False, int quant_mode=-1, "
      "int[2] active_expert_range=[], int row_idx_type=0, int? x_dtype=None) "
      "-> "
      "(Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "pairs = expert_idx.numel()\n"
      "slots = [min(active_num, pairs) if active_num > 0 else pairs]\n"
      "if drop_pad_mode == 1:\n"
      "    slots = [(active_expert_range or [0, expert_num])[1], "
      "expert_capacity]\n"
      "[*slots, x.size(1)], [pairs], fixed(), [prod(slots)]";

  // The tally is written even without its flag, as on some chips.
  static std::array<Tensor, 4> Plan(Call call, Tensor x, Tensor expert_idx,
                                    Tensor scale, Tensor offset,
                                    int64_t active_num, int64_t capacity,
                                    int64_t expert_num, int64_t drop_pad_mode,
                                    int64_t tally, bool /*tally_flag*/,
                                    int64_t quant_mode, Shape range,
                                    int64_t row_idx_type,
                                    std::optional<int64_t> x_dtype) {
    NotImplementedIf(call, quant_mode > kDynamicInt8 && quant_mode <= 17,
                     "quant_mode=", quant_mode);
    AcceptRange(call, "quant_mode", quant_mode, kUnquantized, kDynamicInt8);
    NotImplementedIf(call, x_dtype && !Names(*x_dtype, x.dtype()),
                     "an `x_dtype` that is not the dtype of `x`");
    AcceptRange(call, "expert_tokens_num_type", tally, 0, kNonzeroCounts);
    AcceptRange(call, "expert_num", expert_num, 0,
                tally == kNonzeroCounts ? kMostExperts / 2 : kMostExperts);
    if (range.size() == 0) range = {0, expert_num};
    AcceptValues(call, "len(active_expert_range)", range.size(), {2});
    AcceptRange(call, "active_expert_range[1]", range[1], 0, expert_num);
    AcceptRange(call, "active_expert_range[0]", range[0], 0, range[1]);
    AcceptValues(call, "row_idx_type", row_idx_type, {0, 1});
    if (drop_pad_mode == 1) {
      call.Check(range == Shape{0, expert_num} && row_idx_type == 0,
                 "with drop_pad_mode=1, `active_expert_range` has to hold all "
                 "experts, and `row_idx_type` has to be 0");
      if (tally == kRunningTotals) tally = kCounts;
    }

    const Routing routing(call, x, expert_idx, range[0], range[1],
                          drop_pad_mode, capacity, active_num);
    const auto [rows, scales] = routing.Rows(quant_mode, scale, offset, 3);
    return {rows,
            Int32Result(call, 1,
                        row_idx_type == 0 ? routing.slots() : routing.order()),
            routing.TallyResult(2, kCardlessI64, static_cast<Tally>(tally),
                                expert_num),
            scales};
  }

  static bool Names(int64_t code, Dtype dtype) {
    return std::ranges::any_of(
        std::array{elements::kInt8, elements::kFloat16, elements::kBFloat16,
                   elements::kFloat32},
        [=](const Element& element) {
          return element.storage == dtype &&
                 (code == element.code || code == element.torch_code);
        });
  }
};

struct InitRoutingQuant {
  static constexpr auto kOp = "npu::npu_moe_init_routing_quant";
  static constexpr auto kSignature =
      "(Tensor x, Tensor expert_idx, *, Tensor? scale=None, "
      "Tensor? offset=None, int active_num=1024, int expert_capacity=0, "
      "int expert_num=256, int drop_pad_mode=0, int expert_tokens_num_mode=0, "
      "bool expert_tokens_before_capacity_flag=False, int quant_mode=1) -> "
      "(Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "pairs = expert_idx.numel()\n"
      "slots = [min(active_num, pairs) if active_num > 0 else pairs]\n"
      "if drop_pad_mode == 1:\n"
      "    slots = [expert_num, expert_capacity]\n"
      "[*slots, x.size(1)], [pairs], fixed(), fixed(), [prod(slots)]";

  // What was not asked for is None.
  static std::array<Tensor, 5> Plan(Call call, Tensor x, Tensor expert_idx,
                                    Tensor scale, Tensor offset,
                                    int64_t active_num, int64_t capacity,
                                    int64_t expert_num, int64_t drop_pad_mode,
                                    int64_t tally_mode, bool wants_demand,
                                    int64_t quant_mode) {
    AcceptValues(call, "quant_mode", quant_mode, {kStaticInt8, kDynamicInt8});
    AcceptRange(call, "expert_tokens_num_mode", tally_mode, 0, 2);
    AcceptRange(call, "expert_num", expert_num, 1, kMostExperts);
    const Routing routing(call, x, expert_idx, 0, expert_num, drop_pad_mode,
                          capacity, active_num);
    const bool is_dynamic = quant_mode == kDynamicInt8;
    const auto [rows, scales] =
        routing.Rows(quant_mode, scale, offset, is_dynamic ? 4 : -1);
    std::array<Tensor, 5> results = {rows,
                                     Int32Result(call, 1, routing.slots())};
    if (drop_pad_mode == 0 && tally_mode > 0) {
      results[2] = routing.TallyResult(
          2, kCardlessI32, static_cast<Tally>(tally_mode - 1), expert_num);
    }
    if (drop_pad_mode == 1 && wants_demand)
      results[3] = routing.TallyResult(3, kCardlessI32, kCounts, expert_num);
    if (is_dynamic) results[4] = scales;
    return results;
  }
};

}  // namespace

CARDLESS_EXPORT(InitRoutingV2, InitRoutingQuant);

}  // namespace cardless
