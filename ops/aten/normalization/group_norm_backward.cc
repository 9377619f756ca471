#include <array>
#include <cstdint>

#include "ops/aten/normalization/standardize_backward.h"
#include "ops/lib/common/list_length.h"
#include "ops/lib/normalization/groups.h"

namespace cardless {
namespace {

struct GroupNormBackward {
  static constexpr auto kOp = "aten::native_group_norm_backward";
  static std::array<Tensor, 3> Plan(Call call, Tensor grad, Tensor input,
                                    Tensor mean, Tensor rstd, Tensor weight,
                                    int64_t batch, int64_t channels,
                                    int64_t positions, int64_t count,
                                    const Shape& wanted) {
    CheckLength(call, "output_mask", wanted, 3);
    const Groups groups(call, input, batch, channels, positions, count);
    std::array<Tensor, 3> results;
    if (wanted[0] != 0) results[0] = call.ResultLike(0, input.dtype(), input);
    for (const int i : {1, 2}) {
      if (wanted[i] != 0) results[i] = call.Result(i, mean.dtype(), {channels});
    }
    StandardizeBackward(
        call,
        {groups.OfInput(results[0]), groups.OfParameter(results[1]),
         groups.OfParameter(results[2])},
        groups.OfInput(grad), groups.OfInput(input), groups.OfStatistic(mean),
        groups.OfStatistic(rstd), groups.OfParameter(weight));
    return results;
  }
};

}  // namespace

CARDLESS_EXPORT(GroupNormBackward);

}  // namespace cardless
