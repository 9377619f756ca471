// Group-limited gating, which first chooses groups of experts and then experts
// within them.

#ifndef CARDLESS_OPS_ASCEND_EXPERTS_GROUPS_H_
#define CARDLESS_OPS_ASCEND_EXPERTS_GROUPS_H_

#include <cstdint>

#include "core/plugin/invoke.h"
#include "core/plugin/pointwise.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Checks the number of groups, and returns the number of experts in each.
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

// In each row of `scores`, overwrites all groups except the best `kept` with
// `otherwise`. A group's score is the sum of its best `terms` scores. Ties go
// to the earlier group.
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
