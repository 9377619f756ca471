// The forward pass that layer norm and group norm share. It works on views in
// which the parameters and the statistics broadcast over the input.

#ifndef CARDLESS_OPS_LIB_NORMALIZATION_STANDARDIZE_H_
#define CARDLESS_OPS_LIB_NORMALIZATION_STANDARDIZE_H_

#include <array>
#include <concepts>
#include <cstdint>

#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "core/plugin/rows.h"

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

// Returns how many elements of `x` share each statistic of the shape `sizes`.
inline int64_t RowLength(Layout x, const Shape& sizes) {
  return sizes.Product() == 0 ? 0 : x.numel() / sizes.Product();
}

struct Quotient {
  static auto Apply(auto sum, auto count) { return sum / count; }
};

struct SquaredDeviation {
  static auto Apply(auto x, auto mean) { return Variance::Lift(x, mean); }
};

struct InverseRootOfMean {
  static auto Apply(auto sum, auto count, auto eps) {
    return 1 / Sqrt(sum / count + eps);
  }
};

struct Standardized : OnFloats<5> {
  static auto Apply(auto x, auto mean, auto rstd, auto gain, auto shift) {
    return Fma((x - mean) * rstd, gain, shift);
  }
};

// Adds to `rows` the passes that write the normalized `x` to `y`. Returns the
// mean and the reciprocal of the standard deviation, which both have the shape
// `sizes`. It is a template so that only the plugins that call it compile its
// loops.
template <std::same_as<Rows> Passes>
std::array<Tensor, 2> Standardize(Call call, Passes& rows, Tensor y,
                                  Rows::Term x, Tensor weight, Tensor bias,
                                  const Shape& sizes, double eps) {
  const Tensor mean = call.Temporary(LaneType(y.dtype()), sizes);
  const Tensor rstd = call.Temporary(mean.dtype(), sizes);
  const int64_t length = RowLength(y, sizes);
  const auto sum = rows.template Sum<Itself>({x});
  rows.template Map<Quotient>({sum, length}, mean);
  const auto squares = rows.template Sum<SquaredDeviation>({x, mean});
  rows.template Map<InverseRootOfMean>({squares, length, eps}, rstd);
  rows.template Map<Standardized>(
      {x, mean, rstd, Value(weight).Or(1), Value(bias).Or(0)}, y);
  return {mean, rstd};
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_NORMALIZATION_STANDARDIZE_H_
