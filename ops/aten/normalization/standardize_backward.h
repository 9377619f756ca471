// The backward pass that layer norm and group norm share.

#ifndef CARDLESS_OPS_ATEN_NORMALIZATION_STANDARDIZE_BACKWARD_H_
#define CARDLESS_OPS_ATEN_NORMALIZATION_STANDARDIZE_BACKWARD_H_

#include <array>
#include <cstdint>

#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Sums grad times the normalized input, which is the gradient of the weight.
struct Projection : Summation<kFloats> {
  static auto Lift(auto grad, auto x, auto mean, auto rstd) {
    return grad * (x - mean) * rstd;
  }
};

struct WeightedProjection : Average {
  static auto Lift(auto grad, auto gain, auto x, auto mean, auto rstd) {
    return Projection::Lift(grad * gain, x, mean, rstd);
  }
};

struct WeightedAverage : Average {
  static auto Lift(auto grad, auto gain) { return grad * gain; }
};

struct StandardizedGradient : OnFloats<7> {
  static auto Apply(auto grad, auto gain, auto x, auto mean, auto rstd,
                    auto average, auto projection) {
    return (grad * gain - average - (x - mean) * rstd * projection) * rstd;
  }
};

// Computes the gradients of the input, the weight and the bias into
// `gradients`, and skips those that are absent.
inline void StandardizeBackward(Call call,
                                const std::array<Tensor, 3>& gradients,
                                Tensor grad, Tensor x, Tensor mean, Tensor rstd,
                                Tensor weight) {
  const Dtype type = LaneType(x.dtype());
  if (gradients[0] && x.numel() > 0) {
    const Tensor gain =
        weight ? weight : Fill<kFloats>(call, call.Temporary(type, {}), 1);
    const int64_t count = x.numel() / mean.numel();
    const Tensor average = Reduce<WeightedAverage>(
        call, call.Temporary(type, mean.sizes()), type, {grad, gain}, count);
    const Tensor projection =
        Reduce<WeightedProjection>(call, call.Temporary(type, mean.sizes()),
                                   type, {grad, gain, x, mean, rstd}, count);
    Map<StandardizedGradient>(
        call, {grad, gain, x, mean, rstd, average, projection}, gradients[0]);
  }
  if (gradients[1])
    Reduce<Projection>(call, gradients[1], type, {grad, x, mean, rstd});
  if (gradients[2])
    Reduce<Summation<kFloats>>(call, gradients[2], type, {grad});
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_NORMALIZATION_STANDARDIZE_BACKWARD_H_
