// Given a sorted list of expert numbers, finds where the rows of each expert
// end.

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/ascend/experts/rows.h"
#include "ops/lib/common/refusals.h"
#include "ops/lib/sorting/bisect.h"

namespace cardless {
namespace {

struct ComputeExpertTokens {
  static constexpr auto kOp = "npu::npu_moe_compute_expert_tokens";
  static constexpr auto kSignature =
      "(Tensor sorted_expert_for_source_row, int num_expert) -> Tensor";
  static constexpr auto kSizes = "[num_expert]";

  static Tensor Plan(Call call, Tensor experts, int64_t num_expert) {
    AcceptRank(call, "sorted_expert_for_source_row", experts, 1);
    AcceptDtypes(call, "sorted_expert_for_source_row", experts, kAnyIndex);
    AcceptRange(call, "sorted_expert_for_source_row.size(0)", experts.size(0),
                0, INT32_MAX);
    AcceptRange(call, "num_expert", num_expert, 1);
    const auto kernel = [](Run, View<int32_t> ends,
                           View<const int64_t> experts) {
      const Row<const int64_t> sorted = experts.row(0);
      for (int64_t expert = 0; expert < ends.size(0); ++expert) {
        ends.data()[expert] = static_cast<int32_t>(PartitionPoint(
            experts.size(0), [&](int64_t i) { return sorted[i] <= expert; }));
      }
    };
    const Tensor ends = call.Result(0, kCardlessI32, {num_expert});
    Launch(call, kernel, Writes(ends), Reads(FlatIndices(call, experts)));
    return ends;
  }
};

}  // namespace

CARDLESS_EXPORT(ComputeExpertTokens);

}  // namespace cardless
