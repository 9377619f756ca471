#ifndef CARDLESS_OPS_NORMALIZATION_CHANNELS_H_
#define CARDLESS_OPS_NORMALIZATION_CHANNELS_H_

#include <cstdint>

#include "core/plugin/pointwise.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Vectors with a number for each channel of an input, which is its dimension 1.
class Channels {
 public:
  Channels(Call call, Tensor input) : call_(call), input_(input) {
    call.Check(input.rank() >= 2,
               "expected an input of at least 2 dimensions, but got shape ",
               input.sizes());
    call.CheckDtype(kFloats, input.dtype());
  }

  // The statistics have full precision.
  Dtype type() const { return LaneType(input_.dtype()); }
  int64_t elements_each() const {
    return input_.size(0) * input_.sizes().From(2).Product();
  }

  Tensor Result(int result, Dtype dtype) const {
    return call_.Result(result, dtype, {input_.size(1)});
  }
  Tensor Temporary() const { return Broadcast(Result(-1, type())); }

  // A view with the input's rank. Absent if `vector` is.
  Tensor Broadcast(Tensor vector) const {
    if (!vector) return vector;
    call_.CheckShape("a number for each channel", vector, {input_.size(1)});
    if (vector.dtype() != type()) call_.CheckSameDtype(input_, vector);
    Shape order = Shape::Filled(input_.rank(), Tensor::kNewDim);
    order[1] = 0;
    return vector.Arrange(order);
  }

  // The same, in full precision.
  Tensor Read(Tensor vector) const {
    return call_.Cast(Broadcast(vector), type());
  }

 private:
  Call call_;
  Tensor input_;
};

struct OverDeviation : Pointwise<2, Promote::kCommon, kFloats> {
  static auto Apply(auto x, auto variance, auto eps) {
    return x / Sqrt(variance + eps);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_NORMALIZATION_CHANNELS_H_
