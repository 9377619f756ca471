#include <array>
#include <cstdint>

#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"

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

struct Length : InnerProduct<kFloats> {
  static auto Finish(auto sum) { return Sqrt(sum); }
};

struct WeightNorm : OnFloats<3> {
  static constexpr auto kOp = "aten::_weight_norm_interface";
  static auto Apply(auto v, auto g, auto norm) { return v * (g / norm); }

  static std::array<Tensor, 2> Plan(Call call, Tensor v, Tensor g,
                                    int64_t dim) {
    const Tensor result = call.Result(0, v.dtype(), v.sizes());
    const Tensor norms = call.Temporary(LaneType(g.dtype()), g.sizes());
    const Tensor norm = Reduce<Length>(call, PerSlice(call, norms, v, dim),
                                       norms.dtype(), {v, v});
    return {Map<WeightNorm>(call, {v, PerSlice(call, g, v, dim), norm}, result),
            norms};
  }
};

struct AlongDirection : Summation<kFloats> {
  static auto Lift(auto grad, auto v, auto norm) { return grad * v / norm; }
};

struct WeightNormBackward : OnFloats<5> {
  static constexpr auto kOp = "aten::_weight_norm_interface_backward";
  static auto Apply(auto grad, auto v, auto g, auto norm, auto along) {
    return (grad - v * (along / norm)) * (g / norm);
  }

  static std::array<Tensor, 2> Plan(Call call, Tensor grad, Tensor v, Tensor g,
                                    Tensor norms, int64_t dim) {
    call.CheckShape("grad_w", grad, v.sizes());
    const Tensor result = call.Result(0, v.dtype(), v.sizes());
    const Tensor norm = PerSlice(call, norms, v, dim);
    const Tensor grad_g = call.Temporary(LaneType(g.dtype()), g.sizes());
    const Tensor along = Reduce<AlongDirection>(
        call, PerSlice(call, grad_g, v, dim), grad_g.dtype(), {grad, v, norm});
    return {
        Map<WeightNormBackward>(
            call, {grad, v, PerSlice(call, g, v, dim), norm, along}, result),
        call.Cast(grad_g, g.dtype())};
  }
};

}  // namespace

CARDLESS_EXPORT(WeightNorm, WeightNormBackward);

}  // namespace cardless
