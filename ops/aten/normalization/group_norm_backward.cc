#include <array>
#include <cstdint>

#include "ops/lib/common/list_length.h"
#include "ops/lib/normalization/groups.h"
#include "ops/lib/normalization/standardize_backward.h"

namespace cardless {
namespace {

struct GroupNormBackward {
  static constexpr auto kOp = "aten::native_group_norm_backward";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, grad_out);
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Tensor, mean);
    CARDLESS_ARGUMENT(Tensor, rstd);
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(int64_t, N);
    CARDLESS_ARGUMENT(int64_t, C);
    CARDLESS_ARGUMENT(int64_t, HxW);
    CARDLESS_ARGUMENT(int64_t, group);
    CARDLESS_ARGUMENT(Shape, output_mask);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    CheckLength(call, "output_mask", in.output_mask, 3);
    const Groups groups(call, in.input, in.N, in.C, in.HxW, in.group);
    std::array<Tensor, 3> results;
    if (in.output_mask[0] != 0)
      results[0] = call.ResultLike(0, in.input.dtype(), in.input);
    for (const int i : {1, 2}) {
      if (in.output_mask[i] != 0)
        results[i] = call.Result(i, in.mean.dtype(), {in.C});
    }
    StandardizeBackward(
        call,
        {groups.OfInput(results[0]), groups.OfParameter(results[1]),
         groups.OfParameter(results[2])},
        groups.OfInput(in.grad_out), groups.OfInput(in.input),
        groups.OfStatistic(in.mean), groups.OfStatistic(in.rstd),
        groups.OfParameter(in.weight));
    return results;
  }
};

}  // namespace

CARDLESS_EXPORT(GroupNormBackward);

}  // namespace cardless
