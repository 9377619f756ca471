// The formulas of GELU and its gradient. GELU(x) is x * P(X < x), where X is a
// standard normal variable or follows the tanh approximation of one.

#ifndef CARDLESS_OPS_LIB_ACTIVATION_GELU_H_
#define CARDLESS_OPS_LIB_ACTIVATION_GELU_H_

#include <numbers>

#include "core/plugin/pointwise.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct Gaussian {
  template <typename V>
  static V Cdf(V x) {
    constexpr double kRootHalf = std::numbers::sqrt2 / 2;
    if constexpr (sizeof(typename V::Scalar) == 8) {
      return Library<kCardlessErfc>(x * -kRootHalf) * 0.5;
    } else {
      // This is formula 26.2.17 of Abramowitz and Stegun, whose absolute error
      // is below 7.5e-8.
      const V t = 1 / Fma(Abs(x), 0.2316419, 1);
      V series = 1.330274429;
      for (const double term :
           {-1.821255978, 1.781477937, -0.356563782, 0.319381530})
        series = Fma(series, t, term);
      const V tail = Density(x) * t * series;
      return Select(x < 0, tail, 1 - tail);
    }
  }

  static auto Density(auto x) {
    return ExpOfNonPositive(x * x * -0.5) *
           (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  }
};

// The usual formula (1 + tanh(u)) / 2 is computed as the equal sigmoid(2u).
struct TanhApproximation {
  static constexpr double kLinear =
      2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double kCubic = kLinear * 0.044715;

  static auto Cdf(auto x) { return Sigmoid(x * Fma(x * x, kCubic, kLinear)); }
  static auto Density(auto x) {
    const auto cdf = Cdf(x);
    return cdf * (1 - cdf) * Fma(x * x, 3 * kCubic, kLinear);
  }
};

template <typename Distribution>
struct GeluOf : Pointwise<1, Promote::kExact, kFloats> {
  static auto Apply(auto x) { return x * Distribution::Cdf(x); }
};

template <typename Distribution>
struct GeluGradientOf : OnFloats<2> {
  static auto Apply(auto grad, auto x) {
    return grad * Fma(x, Distribution::Density(x), Distribution::Cdf(x));
  }
};

inline bool IsTanh(Call call, Text approximate) {
  call.Check(approximate == "none" || approximate == "tanh",
             "approximate argument must be either none or tanh, but is ",
             approximate);
  return approximate == "tanh";
}

template <template <typename> class Op>
Tensor MapGelu(Call call, bool is_tanh, const MapInputs<Op<Gaussian>>& inputs,
               Tensor output) {
  return is_tanh ? Map<Op<TanhApproximation>>(call, inputs, output)
                 : Map<Op<Gaussian>>(call, inputs, output);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_ACTIVATION_GELU_H_
