// The forward pass that layer norm and group norm share. It works on views in
// which the parameters and the statistics broadcast over the input.

#ifndef CARDLESS_OPS_LIB_NORMALIZATION_STANDARDIZE_H_
#define CARDLESS_OPS_LIB_NORMALIZATION_STANDARDIZE_H_

#include <array>
#include <cstdint>

#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct OverDeviation : OnFloats<2> {
  static auto Apply(auto x, auto variance, auto eps) {
    return x / Sqrt(variance + eps);
  }
};

// Checks the parameters and returns their dtype, which is the input's, or fp32
// for an fp16 or bf16 input.
inline Dtype ParameterDtype(Call call, Tensor input, auto... parameters) {
  call.CheckDtype(kFloats, input.dtype());
  Dtype dtype = input.dtype();
  for (const Tensor parameter : {parameters...}) {
    if (!parameter || parameter.dtype() == input.dtype()) continue;
    call.Check(parameter.dtype() == LaneType(input.dtype()),
               "mixed dtype: expected parameters of dtype ", input.dtype(),
               ", but got ", parameter.dtype());
    dtype = parameter.dtype();
  }
  return dtype;
}

// Returns the mean and the biased variance over the dimensions where `sizes` is
// 1.
inline std::array<Tensor, 2> Moments(Call call, Tensor x, const Shape& sizes) {
  const Dtype type = LaneType(x.dtype());
  const int64_t count = sizes.Product() == 0 ? 0 : x.numel() / sizes.Product();
  const Tensor mean =
      Reduce<Average>(call, call.Temporary(type, sizes), type, {x}, count);
  return {mean, Reduce<Variance>(call, call.Temporary(type, sizes), type,
                                 {x, mean}, count)};
}

struct Standardized : OnFloats<5> {
  static auto Apply(auto x, auto mean, auto rstd, auto gain, auto shift) {
    return Fma((x - mean) * rstd, gain, shift);
  }
};

// Writes the normalized `x` to `y`. Returns the mean and the reciprocal of the
// standard deviation, which both have the shape `sizes`.
inline std::array<Tensor, 2> Standardize(Call call, Tensor y, Tensor x,
                                         Tensor weight, Tensor bias,
                                         const Shape& sizes, double eps) {
  const auto [mean, variance] = Moments(call, x, sizes);
  const Tensor rstd = Map<OverDeviation>(call, {1, variance, eps});
  Map<Standardized>(call,
                    {x, mean, rstd, Value(weight).Or(1), Value(bias).Or(0)}, y);
  return {mean, rstd};
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_NORMALIZATION_STANDARDIZE_H_
