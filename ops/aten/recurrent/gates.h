// Helpers for the fused LSTM and GRU cells. A cell's gates lie side by side in
// a matrix that has one row for each sample.

#ifndef CARDLESS_OPS_ATEN_RECURRENT_GATES_H_
#define CARDLESS_OPS_ATEN_RECURRENT_GATES_H_

#include <cstdint>

#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Views the individual gates of such a matrix, or of a bias. Each gate is as
// wide as the state.
class Gates {
 public:
  Gates(Tensor all, Layout state) : all_(all), width_(state.size(-1)) {}

  // Returns `count` adjacent gates, or an absent tensor for an absent bias.
  Tensor Span(int first, int count) const {
    return all_ ? all_.Narrow(all_.rank() - 1, first * width_, count * width_)
                : all_;
  }
  Tensor operator[](int gate) const { return Span(gate, 1); }

 private:
  Tensor all_;
  int64_t width_;
};

// Checks `state`, and returns the shape of `count` gates for it.
inline Shape GatesShape(Call call, Layout state, int count) {
  call.CheckDtype(kFloats, state.dtype());
  call.Check(state.rank() == 2,
             "expected a state of 2 dimensions, but got shape ", state.sizes());
  return {state.size(0), count * state.size(1)};
}

// The contribution of the input, or of the hidden state, to the gates.
struct Projection {
  Tensor gates;
  Tensor bias;
};

struct GateSum : OnFloats<4> {
  static auto Apply(auto input, auto input_bias, auto hidden,
                    auto hidden_bias) {
    return (input + input_bias) + (hidden + hidden_bias);
  }
};

// Checks that a cell has `total` gates, and returns the pre-activations of the
// first `count` in the compute dtype. This is a separate pass, because a
// formula cannot have enough operands for a whole cell.
inline Gates SumGates(Call call, Projection input, Projection hidden,
                      Layout state, int count, int total) {
  const Shape shape = GatesShape(call, state, total);
  for (const Projection& projection : {input, hidden}) {
    call.CheckShape("gates", projection.gates, shape);
    if (projection.bias) call.CheckShape("a bias", projection.bias, {shape[1]});
  }
  const auto part = [&](Tensor all) {
    return Value(Gates(all, state).Span(0, count)).Or(0);
  };
  const Tensor sum =
      call.Temporary(LaneType(state.dtype()), GatesShape(call, state, count));
  Map<GateSum>(call,
               {part(input.gates), part(input.bias), part(hidden.gates),
                part(hidden.bias)},
               sum);
  return {sum, state};
}

// Queues the gradient of the gates' bias as result number `result`. It is a
// template so that only the plugins that call it compile its loops.
template <typename Sum = Summation<kFloats>>
Tensor BiasGradient(Call call, int result, Tensor grad_gates) {
  const Tensor grad =
      call.Result(result, grad_gates.dtype(), {grad_gates.size(1)});
  Reduce<Sum>(call, grad.Unsqueeze(0), grad.dtype(), {grad_gates});
  return grad;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_RECURRENT_GATES_H_
