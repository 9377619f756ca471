// The first version of MoE routing, which sorts the tokens by expert.

#include <algorithm>
#include <array>
#include <cstdint>

#include "ops/ascend/experts/rows.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

struct InitRouting {
  static constexpr auto kOp = "npu::npu_moe_init_routing";
  static constexpr auto kSignature =
      "(Tensor x, Tensor row_idx, Tensor expert_idx, int active_num) -> "
      "(Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "kept = min(active_num, x.size(0)) * expert_idx.size(1)\n"
      "[kept, x.size(1)], [expert_idx.numel()], [expert_idx.numel()]";

  static std::array<Tensor, 3> Plan(Call call, Tensor x, Tensor row_idx,
                                    Tensor expert_idx, int64_t active_num) {
    AcceptRank(call, "x", x, 2);
    const int64_t k = AcceptExpertIdx(call, expert_idx, x);
    AcceptDtypes(call, "row_idx", row_idx, kAnyIndex);
    AcceptShape(call, "row_idx", row_idx, expert_idx.sizes());
    AcceptRange(call, "active_num", active_num, 0);
    const int64_t kept = std::min(active_num, x.size(0)) * k;

    // `row_idx` gives each pair another number, whose remainder by the number
    // of tokens is its token.
    const auto [experts, pairs] = SortPairs(call, expert_idx);
    const Tensor numbers = RowsAt(call, row_idx.Unsqueeze(2), pairs);
    return {
        TakeRows(call, call.Result(0, x.dtype(), {kept, x.size(1)}),
                 x.Expand(Shape{k} + x.sizes()), numbers.Narrow(0, 0, kept),
                 "row_idx"),
        Int32Result(call, 1, Invert(call, numbers, numbers.numel(), "row_idx")),
        Int32Result(call, 2, experts)};
  }
};

}  // namespace

CARDLESS_EXPORT(InitRouting);

}  // namespace cardless
