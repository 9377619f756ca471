// The plans of var, std, var_mean and std_mean.

#ifndef CARDLESS_OPS_ATEN_REDUCTION_VARIANCE_H_
#define CARDLESS_OPS_ATEN_REDUCTION_VARIANCE_H_

#include <array>

#include "core/plugin/dims.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct StandardDeviation : Variance {
  static auto Finish(auto sum, auto count) { return Sqrt(sum / count); }
};

// Returns the variance or the standard deviation, as `Op` decides, and the mean
// in the compute dtype. It takes two passes, because E[x^2] - E[x]^2 suffers
// from cancellation.
template <typename Op>
std::array<Tensor, 2> VarianceAndMean(Call call, Tensor self, const Shape& dims,
                                      Value correction, bool keepdim) {
  const Dtype dtype = RequestedDtype(call, {}, self.dtype());
  call.Check(IsFloat(self.dtype()) && IsFloat(dtype),
             "std and var only support floating point and complex dtypes");
  const ReducedDims reduced(call, self, dims, keepdim);
  const Dtype type = LaneType(dtype);
  const Tensor mean =
      reduced.ApplyTo<Average>(reduced.Result(-1, type), type, reduced.count());
  const double degrees_of_freedom =
      static_cast<double>(reduced.count()) - correction.Or(1).number();
  const Tensor spread = reduced.Result(0, dtype);
  Reduce<Op>(call, reduced.Kept(spread), type, {self, reduced.Kept(mean)},
             degrees_of_freedom < 0 ? 0 : degrees_of_freedom);
  return {spread, mean};
}

template <typename Op>
struct VariancePlan {
  static Tensor Plan(Call call, Tensor self, const Shape& dims,
                     Value correction, bool keepdim) {
    return VarianceAndMean<Op>(call, self, dims, correction, keepdim)[0];
  }
};

template <typename Op>
struct VarianceAndMeanPlan {
  static std::array<Tensor, 2> Plan(Call call, Tensor self, const Shape& dims,
                                    Value correction, bool keepdim) {
    const auto [spread, mean] =
        VarianceAndMean<Op>(call, self, dims, correction, keepdim);
    return {spread, call.Cast(mean, spread.dtype())};
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_REDUCTION_VARIANCE_H_
