// The views that group normalization computes on.

#ifndef CARDLESS_OPS_LIB_NORMALIZATION_GROUPS_H_
#define CARDLESS_OPS_LIB_NORMALIZATION_GROUPS_H_

#include <cstdint>

#include "core/plugin/call.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Views tensors as [batch, groups, channels per group, spatial dimensions...].
class Groups {
 public:
  Groups(Call call, Tensor input, int64_t batch, int64_t channels,
         int64_t positions, int64_t groups)
      : call_(call), input_(input), groups_(groups) {
    call.Check(input.rank() >= 2 && input.size(0) == batch &&
                   input.size(1) == channels &&
                   input.sizes().From(2).Product() == positions,
               "an input of shape ", input.sizes(), " does not fit N=", batch,
               ", C=", channels, " and HxW=", positions);
    call.Check(groups > 0 && channels % groups == 0,
               "Expected number of channels in input to be divisible by "
               "num_groups, but got input of shape ",
               input.sizes(), " and num_groups=", groups);
  }

  Shape StatisticSizes() const {
    return Shape{input_.size(0), groups_} + Shape::Filled(input_.rank() - 1, 1);
  }

  // OfInput() and OfParameter() return an absent tensor for an absent argument.
  Tensor OfInput(Tensor tensor) const {
    if (!tensor) return tensor;
    call_.CheckShape("a tensor like the input", tensor, input_.sizes());
    return tensor.Split(1, groups_);
  }

  Tensor OfParameter(Tensor vector) const {
    if (!vector) return vector;
    call_.CheckShape("a number for each channel", vector, {input_.size(1)});
    return vector.Split(0, groups_)
        .Arrange(Shape{Tensor::kNewDim, 0, 1} +
                 Shape::Filled(input_.rank() - 2, Tensor::kNewDim));
  }

  Tensor OfStatistic(Tensor matrix) const {
    call_.CheckShape("a number for each group", matrix,
                     {input_.size(0), groups_});
    return matrix.Arrange(Shape{0, 1} +
                          Shape::Filled(input_.rank() - 1, Tensor::kNewDim));
  }

 private:
  Call call_;
  Tensor input_;
  int64_t groups_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_NORMALIZATION_GROUPS_H_
