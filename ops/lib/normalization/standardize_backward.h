// The backward pass that layer norm and group norm share.

#ifndef CARDLESS_OPS_LIB_NORMALIZATION_STANDARDIZE_BACKWARD_H_
#define CARDLESS_OPS_LIB_NORMALIZATION_STANDARDIZE_BACKWARD_H_

#include <array>
#include <concepts>

#include "core/plugin/reduction.h"
#include "core/plugin/rows.h"
#include "ops/lib/normalization/standardize.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Sums grad times the normalized input, which is the gradient of the weight.
struct Projection : Summation<kFloats> {
  static auto Lift(auto grad, auto x, auto mean, auto rstd) {
    return grad * (x - mean) * rstd;
  }
};

// The terms of the gradients of the bias and the weight.
struct ParameterTerms {
  static auto Apply(auto grad, auto x, auto mean, auto rstd) {
    return std::array{grad, Projection::Lift(grad, x, mean, rstd)};
  }
};

struct RowTerms {
  static auto Apply(auto grad, auto gain, auto x, auto mean, auto rstd) {
    return ParameterTerms::Apply(grad * gain, x, mean, rstd);
  }
};

struct RowAverages {
  static auto Apply(auto sum, auto projection, auto count) {
    return std::array{sum / count, projection / count};
  }
};

struct StandardizedGradient {
  static auto Apply(auto grad, auto gain, auto x, auto mean, auto rstd,
                    auto average, auto projection) {
    return (grad * gain - average - (x - mean) * rstd * projection) * rstd;
  }
};

// What the forward pass has saved, and the gradient of its result.
struct Saved {
  Tensor grad;
  Rows::Term x;
  Tensor mean;
  Tensor rstd;
};

// These two add passes to `rows`. They are templates so that only the plugins
// that call them compile their loops. The first returns the gradient of the
// input, and also writes it to `result` if that is present.
template <std::same_as<Rows> Passes>
Rows::Term InputGradient(Passes& rows, const Saved& saved, Tensor weight,
                         Tensor result) {
  const auto& [grad, x, mean, rstd] = saved;
  const Value gain = Value(weight).Or(1);
  const auto [sum, projection] =
      rows.template Sum<RowTerms, 2>({grad, gain, x, mean, rstd});
  const auto averages = rows.template Map<RowAverages>(
      {sum, projection, RowLength(grad, mean.sizes())});
  return rows.template Map<StandardizedGradient>(
      {grad, gain, x, mean, rstd, averages[0], averages[1]}, result);
}

// Either gradient may be absent.
template <std::same_as<Rows> Passes>
void ParameterGradients(Call call, Passes& rows, const Saved& saved,
                        Tensor grad_weight, Tensor grad_bias) {
  const Tensor wanted = grad_weight ? grad_weight : grad_bias;
  if (!wanted) return;
  const auto or_spare = [&](Tensor gradient) {
    return gradient ? gradient : call.Temporary(wanted.dtype(), wanted.sizes());
  };
  rows.template Sum<ParameterTerms, 2>(
      {saved.grad, saved.x, saved.mean, saved.rstd}, or_spare(grad_bias),
      or_spare(grad_weight));
}

// Computes the gradients of the input, the weight and the bias into
// `gradients`, and skips those that are absent.
template <typename Passes = Rows>
void StandardizeBackward(Call call, const std::array<Tensor, 3>& gradients,
                         Tensor grad, Tensor x, Tensor mean, Tensor rstd,
                         Tensor weight) {
  const Saved saved = {grad, x, mean, rstd};
  Passes rows(call, x, mean.sizes());
  if (gradients[0]) InputGradient(rows, saved, weight, gradients[0]);
  ParameterGradients(call, rows, saved, gradients[1], gradients[2]);
  rows.Launch();
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_NORMALIZATION_STANDARDIZE_BACKWARD_H_
