// Zeroes, in place, the scores of all but the best `k` groups of experts.

#include <cstdint>

#include "ops/ascend/experts/groups.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

struct GroupTopk {
  static constexpr auto kOp = "atb::_npu_group_topk";
  static constexpr auto kSignature =
      "(Tensor self, int k=0, int group_num=1, int n=1) -> ()";
  static constexpr auto kSizes = "()";
  static constexpr auto kWrites = "self";

  static void Plan(Call call, Tensor self, int64_t k, int64_t group_num,
                   int64_t n) {
    AcceptRank(call, "self", self, 2);
    AcceptDtypes(call, "self", self, kFloats);
    AcceptRange(call, "n", n, 1,
                AcceptGroups(call, "group_num", group_num, self.size(1)));
    AcceptRange(call, "k", k, 1, group_num);
    KeepBestGroups(call, self, group_num, n, k, 0);
  }
};

}  // namespace

CARDLESS_EXPORT(GroupTopk);

}  // namespace cardless
