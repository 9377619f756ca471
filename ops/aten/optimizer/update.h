// Helpers that the fused optimizers share. The step count, the learning rate
// and a gradient scaler's `found_inf` may all be on the device. The formulas
// take them as operands, so the host never has to wait.

#ifndef CARDLESS_OPS_ATEN_OPTIMIZER_UPDATE_H_
#define CARDLESS_OPS_ATEN_OPTIMIZER_UPDATE_H_

#include <array>
#include <cstddef>

#include "core/plugin/kernel.h"
#include "core/plugin/pointwise.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Returns the gradient with weight decay added. `sign` is -1 to maximize, and
// otherwise 1.
template <typename V>
V WithWeightDecay(V grad, V sign, V param, V decay) {
  return Select(decay == 0, sign * grad, sign * grad + decay * param);
}

// Returns the `fresh` values of a parameter and its state, or the `old` ones if
// `skip` is nonzero.
template <typename V, size_t kCount>
std::array<V, kCount> Unless(V skip, const std::array<V, kCount>& old,
                             std::array<V, kCount> fresh) {
#pragma GCC unroll 4
  for (size_t i = 0; i < kCount; ++i)
    fresh[i] = Select(skip == 0, fresh[i], old[i]);
  return fresh;
}

// Plans run these checks before any update, so that a call that fails changes
// nothing.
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

// Prepares the operands for the update of one parameter.
class ParameterUpdate {
 public:
  ParameterUpdate(Call call, Tensor param, Tensor found_inf)
      : call_(call), param_(param), skip_(AsOperand(Value(found_inf).Or(0))) {}

  // The value is nonzero if the step has to be skipped.
  Value skip() const { return skip_; }

  // Turns a number or a one-element tensor into an operand of a formula. A
  // tensor gets the parameter's rank, so that it takes part in type promotion
  // and is not rounded to fp16 or bf16.
  Value AsOperand(Value scalar) const {
    if (scalar.is_number()) return scalar.number();
    return Scalar(scalar, LaneType(param_.dtype()))
        .Expand(Shape::Filled(param_.rank(), 1));
  }

  // Divides `grad` in place by `scale`, if there is one, and returns `grad`.
  Tensor Unscaled(Tensor grad, Tensor scale) const {
    return scale ? Map<Unscaling>(call_, {grad, AsOperand(scale), skip_}, grad)
                 : grad;
  }

  // Queues `schedule(lr, step)`, which returns an array of doubles, and returns
  // those values as operands of a formula.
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
