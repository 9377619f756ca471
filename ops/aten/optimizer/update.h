// What the fused optimizers share. The step count, the learning rate and the
// verdict of a gradient scaler may all be on the device, so formulas take them
// as operands, and the host never waits.

#ifndef CARDLESS_OPS_ATEN_OPTIMIZER_UPDATE_H_
#define CARDLESS_OPS_ATEN_OPTIMIZER_UPDATE_H_

#include <array>
#include <cstddef>

#include "core/plugin/kernel.h"
#include "core/plugin/pointwise.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The gradient that is descended: `sign` is -1 to maximize.
template <typename V>
V Regularized(V grad, V sign, V param, V decay) {
  return Select(decay == 0, sign * grad, sign * grad + decay * param);
}

// The new values of a parameter and its state, or the old ones to skip a step.
template <typename V, size_t kCount>
std::array<V, kCount> Unless(V skip, const std::array<V, kCount>& old,
                             std::array<V, kCount> fresh) {
#pragma GCC unroll 4
  for (size_t i = 0; i < kCount; ++i)
    fresh[i] = Select(skip == 0, fresh[i], old[i]);
  return fresh;
}

// These come before any update, so that a refusal changes nothing.
inline void CheckState(Call call, List<Tensor> params, const char* name,
                       List<Tensor> state) {
  call.Check(state.size() == params.size(), "expected ", params.size(), " ",
             name, ", but got ", state.size());
  for (int i = 0; i < params.size(); ++i) {
    for (const Tensor tensor : {params[i], state[i]}) {
      call.Check(static_cast<bool>(tensor), "expected a tensor, but got None");
      call.CheckDtype(kFloats, tensor.dtype());
    }
    call.CheckShape(name, state[i], params[i].sizes());
  }
}

inline void CheckCounts(Call call, List<Tensor> params, List<Tensor> steps) {
  for (int i = 0; i < params.size(); ++i) {
    call.Check(
        steps.size() == params.size() && steps[i] && steps[i].numel() == 1,
        "expected a step count of one element for each parameter");
  }
}

struct Unscaling : OnFloats<3> {
  static auto Apply(auto grad, auto scale, auto skip) {
    return Select(skip == 0, grad / scale, grad);
  }
};

// One parameter's part of a step.
class ParameterUpdate {
 public:
  ParameterUpdate(Call call, Tensor param, Tensor found_inf)
      : call_(call), param_(param), skip_(Operand(Value(found_inf).Or(0))) {}

  // Not zero if the step is to change nothing.
  Value skip() const { return skip_; }

  // A number or a tensor of one element, for a formula. With the parameter's
  // rank it takes part in the promotion, and so is not rounded to a half.
  Value Operand(Value scalar) const {
    if (scalar.is_number()) return scalar.number();
    return Scalar(scalar, LaneType(param_.dtype()))
        .Expand(Shape::Filled(param_.rank(), 1));
  }

  // Divides `grad` by the scale, if there is one, in place. Returns it.
  Tensor Unscaled(Tensor grad, Tensor scale) const {
    return scale ? Map<Unscaling>(call_, {grad, Operand(scale), skip_}, grad)
                 : grad;
  }

  // Operands from `schedule(lr, step)`, which gives an array of doubles.
  template <typename Schedule>
  auto Scheduled(Value lr, Tensor step, Schedule schedule) const {
    constexpr int kCount = std::tuple_size_v<decltype(schedule(0.0, 0.0))>;
    const Tensor table = call_.Temporary(LaneType(param_.dtype()), {kCount});
    const double known_lr = lr.is_number() ? lr.number() : 0;
    call_.Dispatch<kWideFloats>(table.dtype(), [&]<typename T>() {
      const auto kernel = [=](Run, View<const double> lr,
                              View<const float> step, View<T> table) {
        T* next = table.data();
        for (const double value :
             schedule(lr ? *lr.data() : known_lr, *step.data())) {
          *next++ = static_cast<T>(value);
        }
      };
      Launch(call_, kernel,
             Reads(lr.is_number() ? Tensor() : Scalar(lr, kCardlessF64)),
             Reads(call_.Cast(step, kCardlessF32)), Writes(table));
    });
    const Shape ones = Shape::Filled(param_.rank(), 1);
    std::array<Tensor, kCount> operands;
    for (int i = 0; i < kCount; ++i) operands[i] = table.Strided(ones, ones, i);
    return operands;
  }

 private:
  Tensor Scalar(Value value, Dtype dtype) const {
    const Tensor tensor = call_.TensorOf(value);
    call_.Check(
        tensor.numel() == 1,
        "expected lr, grad_scale and found_inf of one element, but got shape ",
        tensor.sizes());
    return call_.Cast(tensor.Arrange({}), dtype);
  }

  Call call_;
  Tensor param_;
  Value skip_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_OPTIMIZER_UPDATE_H_
