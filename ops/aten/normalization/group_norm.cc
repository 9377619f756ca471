#include <array>
#include <cstdint>

#include "ops/lib/normalization/groups.h"
#include "ops/lib/normalization/standardize.h"

namespace cardless {
namespace {

struct GroupNorm {
  static constexpr auto kOp = "aten::native_group_norm";
  static std::array<Tensor, 3> Plan(Call call, Tensor input, Tensor weight,
                                    Tensor bias, int64_t batch,
                                    int64_t channels, int64_t positions,
                                    int64_t count, double eps) {
    const Groups groups(call, input, batch, channels, positions, count);
    const Dtype saved = ParameterDtype(call, input, weight, bias);
    const Tensor output = call.ResultLike(0, input.dtype(), input);
    const auto [mean, rstd] =
        Standardize(call, groups.OfInput(output), groups.OfInput(input),
                    groups.OfParameter(weight), groups.OfParameter(bias),
                    groups.StatisticSizes(), eps);
    return {output, call.Cast(mean.Arrange({0, 1}), saved),
            call.Cast(rstd.Arrange({0, 1}), saved)};
  }
};

}  // namespace

CARDLESS_EXPORT(GroupNorm);

}  // namespace cardless
