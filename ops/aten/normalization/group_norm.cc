#include <array>
#include <cstdint>

#include "ops/lib/normalization/groups.h"
#include "ops/lib/normalization/standardize.h"

namespace cardless {
namespace {

struct ChannelSpread {
  static auto Apply(auto channel_variance, auto channel_mean, auto mean) {
    return channel_variance + SquaredDeviation::Apply(channel_mean, mean);
  }
};

struct BothOf {
  static auto Apply(auto a, auto b) { return std::array{a, b}; }
};

// Normalizes an input whose channels are innermost. A group's channels are too
// few to fill a vector, so the passes over the input work on each channel, and
// the statistics of a group are made from those of its channels.
std::array<Tensor, 2> StandardizeByChannel(Call call, Tensor y, Tensor x,
                                           Tensor weight, Tensor bias,
                                           const Shape& sizes, double eps) {
  const Dtype type = LaneType(x.dtype());
  const Shape channels = x.sizes().First(3) + sizes.From(3);
  const int64_t positions = RowLength(x, channels);
  const Tensor means = Reduce<Average>(call, call.Temporary(type, channels),
                                       type, {x}, positions);
  const Tensor spreads = Reduce<Variance>(call, call.Temporary(type, channels),
                                          type, {x, means}, positions);

  const Tensor mean = call.Temporary(type, sizes);
  const Tensor rstd = call.Temporary(type, sizes);
  Rows rows(call, means, sizes);
  rows.Map<Quotient>({rows.Sum<Itself>({means}), x.size(2)}, mean);
  rows.Map<InverseRootOfMean>(
      {rows.Sum<ChannelSpread>({spreads, means, mean}), x.size(2), eps}, rstd);
  // Each channel gets a copy of its group's statistics.
  rows.Map<BothOf>({mean, rstd}, means, spreads);
  rows.Launch();
  Map<Standardized>(
      call, {x, means, spreads, Value(weight).Or(1), Value(bias).Or(0)}, y);
  return {mean, rstd};
}

std::array<Tensor, 2> StandardizeGroups(Call call, Tensor y, Tensor x,
                                        Tensor weight, Tensor bias,
                                        const Shape& sizes, double eps) {
  if (x.numel() > 0 && x.size(2) > 1 && x.stride(2) == 1 &&
      x.sizes().From(3).Product() > 1)
    return StandardizeByChannel(call, y, x, weight, bias, sizes, eps);
  Rows rows(call, x, sizes);
  const auto statistics =
      Standardize(call, rows, y, x, weight, bias, sizes, eps);
  rows.Launch();
  return statistics;
}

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
    const auto [mean, rstd] = StandardizeGroups(
        call, groups.OfInput(output), groups.OfInput(in.input),
        groups.OfParameter(in.weight), groups.OfParameter(in.bias),
        groups.StatisticSizes(), in.eps);
    return {output, call.Cast(mean.Arrange({0, 1}), saved),
            call.Cast(rstd.Arrange({0, 1}), saved)};
  }
};

}  // namespace

CARDLESS_EXPORT(GroupNorm);

}  // namespace cardless
