// Per-channel parameters and statistics, as batch normalization uses them.

#ifndef CARDLESS_OPS_LIB_NORMALIZATION_CHANNELS_H_
#define CARDLESS_OPS_LIB_NORMALIZATION_CHANNELS_H_

#include <array>
#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/lib/normalization/standardize.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct MovingAverage : OnFloats<2> {
  static auto Apply(auto running, auto value, auto kept, auto weight) {
    return Fma(running, kept, value * weight);
  }
};

// Creates, checks and broadcasts vectors that have one element for each channel
// of an input. The channels are dimension 1.
class Channels {
 public:
  Channels(Call call, Tensor input) : call_(call), input_(input) {
    call.Check(input.rank() >= 2,
               "expected an input of at least 2 dimensions, but got shape ",
               input.sizes());
    call.CheckDtype(kFloats, input.dtype());
  }

  // Returns the dtype of the statistics, which is fp32 for fp16 and bf16
  // inputs.
  Dtype type() const { return LaneType(input_.dtype()); }
  int64_t elements_each() const {
    return input_.size(0) * input_.sizes().From(2).Product();
  }

  Tensor Result(int result, Dtype dtype) const {
    return call_.Result(result, dtype, {input_.size(1)});
  }
  Tensor Temporary() const { return Broadcast(Result(-1, type())); }

  // Returns a view of `vector` that broadcasts over the input. An absent tensor
  // stays absent.
  Tensor Broadcast(Tensor vector) const {
    if (!vector) return vector;
    call_.CheckShape("a number for each channel", vector, {input_.size(1)});
    if (vector.dtype() != type()) call_.CheckSameDtype(input_, vector);
    Shape order = Shape::Filled(input_.rank(), Tensor::kNewDim);
    order[1] = 0;
    return vector.Arrange(order);
  }

  // Like Broadcast(), but also casts to type().
  Tensor Read(Tensor vector) const {
    return call_.Cast(Broadcast(vector), type());
  }

  // Returns the mean and the biased variance of each channel, with the input's
  // rank.
  std::array<Tensor, 2> Statistics() const {
    call_.Check(elements_each() > 0,
                "input tensor must have at least one element, but got shape ",
                input_.sizes());
    const Tensor mean =
        Reduce<Average>(call_, Temporary(), type(), {input_}, elements_each());
    return {mean, Reduce<Variance>(call_, Temporary(), type(), {input_, mean},
                                   elements_each())};
  }

  // Updates the running mean and the running variance, each only if it is
  // present, with the statistics of this batch.
  void Track(Tensor running_mean, Tensor running_var, Tensor mean,
             Tensor variance, double momentum) const {
    const auto count = static_cast<double>(elements_each());
    const auto update = [&](Tensor running, Tensor value, double weight) {
      if (running)
        Map<MovingAverage>(call_, {running, value, 1 - momentum, weight},
                           running);
    };
    update(Broadcast(running_mean), mean, momentum);
    update(Broadcast(running_var), variance, momentum * count / (count - 1));
  }

 private:
  Call call_;
  Tensor input_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_NORMALIZATION_CHANNELS_H_
