// The formulas of the LSTM and GRU cells, which the operators for one step and
// those for a whole layer share.

#ifndef CARDLESS_OPS_ATEN_RECURRENT_CELLS_H_
#define CARDLESS_OPS_ATEN_RECURRENT_CELLS_H_

#include <array>

#include "core/plugin/pointwise.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Gives the two states, and then the activated gates.
struct LstmStep : OnFloats<5> {
  static auto Apply(auto i, auto f, auto g, auto o, auto cx) {
    i = Sigmoid(i);
    f = Sigmoid(f);
    g = Tanh(g);
    o = Sigmoid(o);
    const auto cy = f * cx + i * g;
    return std::array{o * Tanh(cy), cy, i, f, g, o};
  }
};

// Gives the gradients of the gates, and then that of `cx`.
struct LstmStepBackward : OnFloats<8> {
  static auto Apply(auto grad_hy, auto grad_cy, auto cx, auto cy, auto i,
                    auto f, auto g, auto o) {
    const auto squashed = Tanh(cy);
    const auto grad = grad_cy + grad_hy * o * (1 - squashed * squashed);
    return std::array{grad * g * i * (1 - i), grad * cx * f * (1 - f),
                      grad * i * (1 - g * g), grad_hy * squashed * o * (1 - o),
                      grad * f};
  }
};

// Gives the state, and then what the backward step takes.
struct GruStep : OnFloats<7> {
  static auto Apply(auto reset, auto update, auto input, auto input_bias,
                    auto hidden, auto hidden_bias, auto hx) {
    reset = Sigmoid(reset);
    update = Sigmoid(update);
    hidden = hidden + hidden_bias;
    const auto fresh = Tanh(input + input_bias + reset * hidden);
    return std::array{
        fresh + update * (hx - fresh), reset, update, fresh, hx, hidden};
  }
};

// Gives the gradients of the input's gates, of the hidden state's gates, and of
// `hx` where it bypasses the gates.
struct GruStepBackward : OnFloats<6> {
  static auto Apply(auto grad, auto reset, auto update, auto fresh, auto hx,
                    auto hidden) {
    const auto grad_fresh = grad * (1 - update) * (1 - fresh * fresh);
    const auto grad_reset = grad_fresh * hidden * reset * (1 - reset);
    const auto grad_update = grad * (hx - fresh) * update * (1 - update);
    return std::array{grad_reset,  grad_update,        grad_fresh,   grad_reset,
                      grad_update, grad_fresh * reset, grad * update};
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_RECURRENT_CELLS_H_
