// The plans of var and std, with and without the mean.

#ifndef CARDLESS_OPS_ATEN_REDUCTION_SPREAD_H_
#define CARDLESS_OPS_ATEN_REDUCTION_SPREAD_H_

#include <array>

#include "core/plugin/dims.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct Deviation : Variance {
  static auto Finish(auto sum, auto count) { return Sqrt(sum / count); }
};

// In two passes, since the mean of the squares would cancel. Gives the spread,
// and the mean in full precision.
template <typename Op>
std::array<Tensor, 2> SpreadAndMean(Call call, Tensor self, const Shape& dims,
                                    Value correction, bool keepdim) {
  const Dtype dtype = RequestedDtype(call, {}, self.dtype());
  call.Check(IsFloat(self.dtype()) && IsFloat(dtype),
             "std and var only support floating point and complex dtypes");
  const ReducedDims reduced(call, self, dims, keepdim);
  const Dtype type = LaneType(dtype);
  const Tensor mean =
      reduced.ApplyTo<Average>(reduced.Result(-1, type), type, reduced.count());
  const double freedom =
      static_cast<double>(reduced.count()) - correction.Or(1).number();
  const Tensor spread = reduced.Result(0, dtype);
  Reduce<Op>(call, reduced.Kept(spread), type, {self, reduced.Kept(mean)},
             freedom < 0 ? 0 : freedom);
  return {spread, mean};
}

template <typename Op>
struct Spread {
  static Tensor Plan(Call call, Tensor self, const Shape& dims,
                     Value correction, bool keepdim) {
    return SpreadAndMean<Op>(call, self, dims, correction, keepdim)[0];
  }
};

template <typename Op>
struct SpreadWithMean {
  static std::array<Tensor, 2> Plan(Call call, Tensor self, const Shape& dims,
                                    Value correction, bool keepdim) {
    const auto [spread, mean] =
        SpreadAndMean<Op>(call, self, dims, correction, keepdim);
    return {spread, call.Cast(mean, spread.dtype())};
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_REDUCTION_SPREAD_H_
