#include <array>
#include <cstdint>

#include "ops/lib/normalization/groups.h"
#include "ops/lib/normalization/standardize.h"

namespace cardless {
namespace {

struct GroupNorm {
  static constexpr auto kOp = "aten::native_group_norm";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(int64_t, N);
    CARDLESS_ARGUMENT(int64_t, C);
    CARDLESS_ARGUMENT(int64_t, HxW);
    CARDLESS_ARGUMENT(int64_t, group);
    CARDLESS_ARGUMENT(double, eps);
  };

  static std::array<Tensor, 3> Plan(Call call, const Arguments& in) {
    const Groups groups(call, in.input, in.N, in.C, in.HxW, in.group);
    const Dtype saved = ParameterDtype(call, in.input, in.weight, in.bias);
    const Tensor output = call.ResultLike(0, in.input.dtype(), in.input);
    const auto [mean, rstd] =
        Standardize(call, groups.OfInput(output), groups.OfInput(in.input),
                    groups.OfParameter(in.weight), groups.OfParameter(in.bias),
                    groups.StatisticSizes(), in.eps);
    return {output, call.Cast(mean.Arrange({0, 1}), saved),
            call.Cast(rstd.Arrange({0, 1}), saved)};
  }
};

}  // namespace

CARDLESS_EXPORT(GroupNorm);

}  // namespace cardless
