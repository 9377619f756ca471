#include <array>
#include <cstdint>

#include "core/plugin/rows.h"

namespace cardless {
namespace {

// Views `numbers`, which has one element for each slice of `v` along `dim`, so
// that it broadcasts over `v`.
Tensor PerSlice(Call call, Tensor numbers, Tensor v, int64_t dim) {
  call.Check(v.rank() > 0, "v needs at least one dimension");
  const int wrapped = call.WrapDim(dim, v.rank());
  call.Check(numbers.numel() == v.size(wrapped), "expected ", v.size(wrapped),
             " magnitudes, but got shape ", numbers.sizes());
  Shape order = Shape::Filled(v.rank(), Tensor::kNewDim);
  order[wrapped] = 0;
  return call.Flatten(numbers).Arrange(order);
}

struct Dot {
  static auto Apply(auto a, auto b) { return a * b; }
};

struct LengthAndGain {
  static auto Apply(auto squares, auto g) {
    const auto norm = Sqrt(squares);
    return std::array{norm, g / norm};
  }
};

struct WeightNorm {
  static constexpr auto kOp = "aten::_weight_norm_interface";

  static std::array<Tensor, 2> Plan(Call call, Tensor v, Tensor g,
                                    int64_t dim) {
    const Tensor result = call.Result(0, v.dtype(), v.sizes());
    const Tensor norms = call.Temporary(LaneType(g.dtype()), g.sizes());
    const Tensor norm = PerSlice(call, norms, v, dim);
    Rows rows(call, v, norm.sizes());
    const auto gain = rows.Map<LengthAndGain>(
        {rows.Sum<Dot>({v, v}), PerSlice(call, g, v, dim)}, norm)[1];
    rows.Map<Dot>({v, gain}, result);
    rows.Launch();
    return {result, norms};
  }
};

// Gives the gradient of g, the share of v to take from the gradient of the
// weight, and the gain.
struct SliceFactors {
  static auto Apply(auto projection, auto g, auto norm) {
    const auto along = projection / norm;
    return std::array{along, along / norm, g / norm};
  }
};

struct WeightNormBackward {
  static constexpr auto kOp = "aten::_weight_norm_interface_backward";
  static auto Apply(auto grad, auto v, auto share, auto gain) {
    return (grad - v * share) * gain;
  }

  static std::array<Tensor, 2> Plan(Call call, Tensor grad, Tensor v, Tensor g,
                                    Tensor norms, int64_t dim) {
    call.CheckShape("grad_w", grad, v.sizes());
    const Tensor result = call.Result(0, v.dtype(), v.sizes());
    const Tensor norm = PerSlice(call, norms, v, dim);
    const Tensor grad_g = call.Temporary(g.dtype(), g.sizes());
    Rows rows(call, v, norm.sizes());
    const auto factors = rows.Map<SliceFactors>(
        {rows.Sum<Dot>({grad, v}), PerSlice(call, g, v, dim), norm},
        PerSlice(call, grad_g, v, dim));
    rows.Map<WeightNormBackward>({grad, v, factors[1], factors[2]}, result);
    rows.Launch();
    return {result, grad_g};
  }
};

}  // namespace

CARDLESS_EXPORT(WeightNorm, WeightNormBackward);

}  // namespace cardless
