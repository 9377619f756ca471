// Gates that choose groups of experts before they choose experts.

#ifndef CARDLESS_OPS_ASCEND_EXPERTS_GROUPS_H_
#define CARDLESS_OPS_ASCEND_EXPERTS_GROUPS_H_

#include <cstdint>

#include "core/plugin/invoke.h"
#include "core/plugin/pointwise.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Gives how many experts a group has.
inline int64_t AcceptGroups(Call call, const char* name, int64_t group_count,
                            int64_t experts) {
  AcceptRange(call, name, group_count, 1);
  call.Check(experts % group_count == 0, "`", name, "` is ", group_count,
             ", but has to divide the ", experts, " experts");
  return experts / group_count;
}

struct KeepChosen : OnFloats<2> {
  static auto Apply(auto score, auto is_chosen, auto otherwise) {
    return Select(is_chosen != 0, score, otherwise);
  }
};

// In each row of `scores`, overwrites all but the best `kept` groups with
// `otherwise`. A group counts for the sum of its best `terms` scores, and the
// first of equals wins.
inline void KeepBestGroups(Call call, Tensor scores, int64_t group_count,
                           int64_t terms, int64_t kept, double otherwise) {
  const Tensor grouped = scores.Split(1, group_count);
  const Tensor worth = Invoke(call, "aten::sum.dim_IntList",
                              Invoke<2>(call, "aten::topk", grouped, terms)[0],
                              Shape{2}, true, LaneType(scores.dtype()));
  const Tensor is_chosen = Invoke(
      call, "aten::scatter.value",
      Fill<kFloats>(call, call.Temporary(scores.dtype(), worth.sizes()), 0), 1,
      Invoke<2>(call, "aten::topk", worth, kept, 1)[1], 1);
  Map<KeepChosen>(call, {grouped, is_chosen, otherwise}, grouped);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_EXPERTS_GROUPS_H_
