// One direction of one LSTM or GRU layer on [steps, batch, features], which
// returns its gates at every step for the gradient.
//
// The options that describe the whole network, such as `num_layers`, never
// reach the card's kernel. The vendor's gradient reads those of the states only
// at the last step, and so does this one.

#include <array>
#include <cstdint>

#include "core/plugin/contraction.h"
#include "core/plugin/invoke.h"
#include "core/plugin/pointwise.h"
#include "ops/ascend/attention/joined.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

template <int kOperandCount>
using CellFormula = Pointwise<kOperandCount, Promote::kCommon, kWideFloats>;

// The sizes of a layer, which computes in float32 at least.
class RecurrentLayer {
 public:
  RecurrentLayer(Call call, Tensor input, const char* bias_name, Tensor bias,
                 int64_t gates)
      : call_(call) {
    AcceptRank(call, "input", input, 3);
    AcceptDtypes(call, "input", input, kFloats);
    AcceptNonEmpty(call, "input", input);
    AcceptRank(call, bias_name, bias, 1);
    AcceptMultiple(call, bias_name, bias, 0, gates);
    input_ = call.Cast(input, LaneType(input.dtype()));
    hidden_ = bias.size(0) / gates;
  }

  int64_t steps() const { return input_.size(0); }
  int64_t features() const { return input_.size(2); }
  int64_t hidden() const { return hidden_; }
  Tensor input() const { return input_; }

  Tensor Take(const char* name, Tensor tensor, const Shape& sizes) const {
    AcceptDtypes(call_, name, tensor, kFloats);
    AcceptShape(call_, name, tensor, sizes);
    return call_.Cast(tensor, input_.dtype());
  }

  // Takes a value for every step. An absent one is zero.
  Tensor Series(const char* name, Tensor tensor) const {
    const Shape sizes = {steps(), input_.size(1), hidden_};
    if (tensor) return Take(name, tensor, sizes);
    return Fill<kWideFloats>(call_, New({}), 0).Expand(sizes);
  }

  // Takes an initial state, which may have a first dimension of 1.
  Tensor State(const char* name, Tensor state) const {
    const Shape sizes = {input_.size(1), hidden_};
    if (state.rank() != 3) return Take(name, state, sizes);
    return At(Take(name, state, Shape{1} + sizes), 0);
  }

  Tensor New(const Shape& sizes) const {
    return call_.Temporary(input_.dtype(), sizes);
  }
  Tensor NewState(int64_t gates = 1) const {
    return New({input_.size(1), gates * hidden_});
  }
  Tensor NewSeries(int64_t gates = 1) const {
    return New({steps(), input_.size(1), gates * hidden_});
  }

  static Tensor At(Tensor series, int64_t step) {
    return series.Narrow(0, step, 1).Arrange({1, 2});
  }
  Tensor Gate(Tensor gates, int gate) const {
    return gates.Narrow(1, gate * hidden_, hidden_);
  }

  // Returns `series` one step later, so that it starts with `first`.
  Tensor Delayed(Tensor first, Tensor series) const {
    const Tensor out = NewSeries();
    call_.Copy(At(out, 0), first);
    call_.Copy(out.Narrow(0, 1, steps() - 1), series.Narrow(0, 0, steps() - 1));
    return out;
  }

  Tensor Project(Tensor rows, Tensor weight, Tensor addend = {}) const {
    const int rank = rows.rank() - 1;
    return Contract(call_, {.rows = rank},
                    New(rows.sizes().First(rank) + Shape{weight.size(1)}), rows,
                    weight, addend);
  }

  Tensor WeightGradient(Tensor out, Tensor rows, Tensor grads) const {
    return Contract(call_, {.depth = 2}, out, rows.Arrange({2, 0, 1}), grads);
  }
  Tensor BiasGradient(Tensor grads) const {
    return Invoke(call_, "aten::sum.dim_IntList", grads, Shape{0, 1});
  }

  Tensor GradientOf(Layout argument, Tensor values) const {
    return call_.Reshape(call_.Cast(values, argument.dtype()),
                         argument.sizes());
  }

 private:
  Call call_;
  Tensor input_;
  int64_t hidden_ = 0;
};

struct LayerOptions : NamedArguments {
  CARDLESS_ARGUMENT(Tensor, input);
  CARDLESS_ARGUMENT(bool, has_biases);
  CARDLESS_ARGUMENT(int64_t, num_layers);
  CARDLESS_ARGUMENT(double, dropout);
  CARDLESS_ARGUMENT(bool, train);
  CARDLESS_ARGUMENT(bool, bidirectional);
  CARDLESS_ARGUMENT(bool, batch_first);
};

struct LstmGates : CellFormula<4> {
  static auto Apply(auto i, auto f, auto j, auto o) {
    return std::array{Sigmoid(i), Sigmoid(f), Tanh(j), Sigmoid(o)};
  }
};

// `weight` has the input's rows and then the state's, and the gates i, f, j and
// o side by side.
struct VendorLstm : CellFormula<5> {
  static constexpr auto kOp = "npu::npu_lstm";
  static constexpr auto kSignature =
      "(Tensor input, Tensor weight, Tensor bias, Tensor seq_mask, Tensor h, "
      "Tensor c, bool has_biases, int num_layers, float dropout, bool train, "
      "bool bidirectional, bool batch_first, bool flag_seq, bool direction) -> "
      "(Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kBackward =
      "input, weight, bias, h, c: _npu_lstm_backward(grad0, grad1, grad2, "
      "input, weight, bias, h, c, result0, result1, result2, result3, result4, "
      "result5, result6, result7, direction)";
  static constexpr auto kSizes = "resized(input, 2, bias.size(0) // 4)";

  static auto Apply(auto i, auto f, auto j, auto o, auto before) {
    const auto c = f * before + i * j;
    const auto squashed = Tanh(c);
    return std::array{o * squashed, c, squashed};
  }

  struct Arguments : LayerOptions {
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(Tensor, seq_mask);
    CARDLESS_ARGUMENT(Tensor, h);
    CARDLESS_ARGUMENT(Tensor, c);
    CARDLESS_ARGUMENT(bool, flag_seq);
    CARDLESS_ARGUMENT(bool, direction);
  };

  static std::array<Tensor, 8> Plan(Call call, const Arguments& in) {
    NotImplementedIf(call, in.flag_seq, "`flag_seq`, and so `seq_mask`");
    const RecurrentLayer layer(call, in.input, "bias", in.bias, 4);
    const int64_t features = layer.features();
    const int64_t hidden = layer.hidden();
    const Tensor weight =
        layer.Take("weight", in.weight, {features + hidden, 4 * hidden});
    Tensor h = layer.State("h", in.h);
    Tensor c = layer.State("c", in.c);
    const Tensor projected =
        layer.Project(layer.input(), weight.Narrow(0, 0, features),
                      layer.Take("bias", in.bias, {4 * hidden}));
    std::array<Tensor, 8> out;
    for (int i = 1; i < 8; ++i) out[i] = layer.NewSeries();
    for (int64_t n = 0; n < layer.steps(); ++n) {
      const int64_t step = in.direction ? layer.steps() - 1 - n : n;
      const auto at = [&](int i) { return RecurrentLayer::At(out[i], step); };
      const Tensor sums = layer.Project(h, weight.Narrow(0, features, hidden),
                                        RecurrentLayer::At(projected, step));
      Map<LstmGates>(call,
                     {layer.Gate(sums, 0), layer.Gate(sums, 1),
                      layer.Gate(sums, 2), layer.Gate(sums, 3)},
                     at(3), at(5), at(4), at(6));
      Map<VendorLstm>(call, {at(3), at(5), at(4), at(6), c}, at(1), at(2),
                      at(7));
      h = at(1);
      c = at(2);
    }
    out[0] = call.Copy(layer.NewSeries(), out[1]);
    for (Tensor& series : out) series = call.Cast(series, in.input.dtype());
    return out;
  }
};

struct LstmOutputGradient : CellFormula<5> {
  static auto Apply(auto grad_y, auto grad_h, auto grad_c, auto o,
                    auto squashed) {
    const auto grad = (grad_y + grad_h) * o;
    return std::array{grad * squashed * (1 - o),
                      grad_c + grad * (1 - squashed * squashed)};
  }
};

inline constexpr char kLstmBackwardStart[] =
    "(Tensor? grady, Tensor? gradh, Tensor? gradc, Tensor input, "
    "Tensor weight, Tensor bias, Tensor hx, Tensor cx, Tensor y_output, "
    "Tensor h_output, Tensor c_output, Tensor i, Tensor j, Tensor f, Tensor o, "
    "Tensor tanhc";

struct VendorLstmBackward : CellFormula<5> {
  static constexpr auto kOp = "npu::npu_lstm_backward";
  static constexpr char kEnd[] =
      ") -> (Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSignature = kJoined<kLstmBackwardStart, kEnd>;
  static constexpr auto kSizes = "input, weight, bias, hx, cx";

  static auto Apply(auto grad, auto i, auto f, auto j, auto before) {
    return std::array{grad * j * i * (1 - i), grad * before * f * (1 - f),
                      grad * i * (1 - j * j), grad * f};
  }

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, grady);
    CARDLESS_ARGUMENT(Tensor, gradh);
    CARDLESS_ARGUMENT(Tensor, gradc);
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(Tensor, hx);
    CARDLESS_ARGUMENT(Tensor, cx);
    CARDLESS_ARGUMENT(Tensor, y_output);
    CARDLESS_ARGUMENT(Tensor, h_output);
    CARDLESS_ARGUMENT(Tensor, c_output);
    CARDLESS_ARGUMENT(Tensor, i);
    CARDLESS_ARGUMENT(Tensor, j);
    CARDLESS_ARGUMENT(Tensor, f);
    CARDLESS_ARGUMENT(Tensor, o);
    CARDLESS_ARGUMENT(Tensor, tanhc);
  };

  static std::array<Tensor, 5> Plan(Call call, const Arguments& in) {
    const RecurrentLayer layer(call, in.input, "bias", in.bias, 4);
    const int64_t features = layer.features();
    const int64_t hidden = layer.hidden();
    const Tensor weight =
        layer.Take("weight", in.weight, {features + hidden, 4 * hidden});
    AcceptShape(call, "y_output", in.y_output, in.h_output.sizes());
    const Tensor grad_y = layer.Series("grady", in.grady);
    const Tensor i = layer.Series("i", in.i);
    const Tensor j = layer.Series("j", in.j);
    const Tensor f = layer.Series("f", in.f);
    const Tensor o = layer.Series("o", in.o);
    const Tensor squashed = layer.Series("tanhc", in.tanhc);
    const Tensor cells = layer.Delayed(layer.State("cx", in.cx),
                                       layer.Series("c_output", in.c_output));
    const int64_t last = layer.steps() - 1;
    Tensor grad_h = RecurrentLayer::At(layer.Series("gradh", in.gradh), last);
    Tensor grad_c = RecurrentLayer::At(layer.Series("gradc", in.gradc), last);
    const Tensor grad_sums = layer.NewSeries(4);
    for (int64_t step = last; step >= 0; --step) {
      const auto at = [&](Tensor series) {
        return RecurrentLayer::At(series, step);
      };
      const Tensor sums = at(grad_sums);
      const Tensor total = Map<LstmOutputGradient>(
          call, {at(grad_y), grad_h, grad_c, at(o), at(squashed)},
          layer.Gate(sums, 3), layer.NewState())[1];
      grad_c = Map<VendorLstmBackward>(
          call, {total, at(i), at(f), at(j), at(cells)}, layer.Gate(sums, 0),
          layer.Gate(sums, 1), layer.Gate(sums, 2), layer.NewState())[3];
      grad_h =
          layer.Project(sums, weight.Narrow(0, features, hidden).MoveLast(0));
    }
    const Tensor grad_weight = layer.New(weight.sizes());
    layer.WeightGradient(grad_weight.Narrow(0, 0, features), layer.input(),
                         grad_sums);
    layer.WeightGradient(grad_weight.Narrow(0, features, hidden),
                         layer.Delayed(layer.State("hx", in.hx),
                                       layer.Series("h_output", in.h_output)),
                         grad_sums);
    return {
        layer.GradientOf(
            in.input, layer.Project(grad_sums,
                                    weight.Narrow(0, 0, features).MoveLast(0))),
        layer.GradientOf(in.weight, grad_weight),
        layer.GradientOf(in.bias, layer.BiasGradient(grad_sums)),
        layer.GradientOf(in.hx, grad_h), layer.GradientOf(in.cx, grad_c)};
  }
};

// This operator is cardless's own. The vendor's derivative is not told the
// direction, and so would give a wrong gradient for a reversed layer.
struct DirectedLstmBackward {
  static constexpr auto kOp = "npu::_npu_lstm_backward";
  static constexpr char kEnd[] =
      ", bool direction) -> (Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSignature = kJoined<kLstmBackwardStart, kEnd>;
  static constexpr auto kSizes = VendorLstmBackward::kSizes;

  struct Arguments : VendorLstmBackward::Arguments {
    CARDLESS_ARGUMENT(bool, direction);
  };

  static std::array<Tensor, 5> Plan(Call call, const Arguments& in) {
    NotImplementedIf(call, in.direction, "the gradient for `direction=True`");
    return VendorLstmBackward::Plan(call, in);
  }
};

// Adds the arguments that both GRU operators have. The card's kernel is not
// given `seq_length`.
template <typename Base>
struct WithGruWeights : Base {
  CARDLESS_ARGUMENT(Tensor, hx);
  CARDLESS_ARGUMENT(Tensor, weight_input);
  CARDLESS_ARGUMENT(Tensor, weight_hidden);
  CARDLESS_ARGUMENT(Tensor, bias_input);
  CARDLESS_ARGUMENT(Tensor, bias_hidden);
  CARDLESS_ARGUMENT(Tensor, seq_length);

  std::array<Tensor, 4> Weights(const RecurrentLayer& layer) const {
    const int64_t width = 3 * layer.hidden();
    return {layer.Take("weight_input", weight_input, {layer.features(), width}),
            layer.Take("weight_hidden", weight_hidden, {layer.hidden(), width}),
            layer.Take("bias_input", bias_input, {width}),
            layer.Take("bias_hidden", bias_hidden, {width})};
  }
};

// The gates are in PyTorch's order: reset, update and new.
struct VendorGru : CellFormula<7> {
  static constexpr auto kOp = "npu::npu_gru";
  static constexpr auto kSignature =
      "(Tensor input, Tensor hx, Tensor weight_input, Tensor weight_hidden, "
      "Tensor bias_input, Tensor bias_hidden, Tensor seq_length, "
      "bool has_biases, int num_layers, float dropout, bool train, "
      "bool bidirectional, bool batch_first) -> "
      "(Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kBackward =
      "weight_input, weight_hidden, input, bias_input, bias_hidden, hx: "
      "npu_gru_backward(grad0, grad1, input, weight_input, weight_hidden, "
      "bias_input, bias_hidden, seq_length, hx, result0, result1, result2, "
      "result3, result4, result5)";
  static constexpr auto kSizes = "resized(input, 2, bias_input.size(0) // 3)";

  static auto Apply(auto x_reset, auto x_update, auto x_new, auto h_reset,
                    auto h_update, auto h_new, auto before) {
    const auto reset = Sigmoid(x_reset + h_reset);
    const auto update = Sigmoid(x_update + h_update);
    const auto fresh = Tanh(x_new + reset * h_new);
    return std::array{fresh + update * (before - fresh), update, reset, fresh};
  }

  using Arguments = WithGruWeights<LayerOptions>;

  static std::array<Tensor, 6> Plan(Call call, const Arguments& in) {
    const RecurrentLayer layer(call, in.input, "bias_input", in.bias_input, 3);
    const auto [x_weight, h_weight, x_bias, h_bias] = in.Weights(layer);
    Tensor h = layer.State("hx", in.hx);
    const Tensor projected = layer.Project(layer.input(), x_weight, x_bias);
    std::array<Tensor, 6> out;
    for (int i = 1; i < 6; ++i) out[i] = layer.NewSeries();
    for (int64_t step = 0; step < layer.steps(); ++step) {
      const auto at = [&](int i) { return RecurrentLayer::At(out[i], step); };
      const Tensor x = RecurrentLayer::At(projected, step);
      const Tensor sums = layer.Project(h, h_weight, h_bias);
      call.Copy(at(5), layer.Gate(sums, 2));
      h = Map<VendorGru>(call,
                         {layer.Gate(x, 0), layer.Gate(x, 1), layer.Gate(x, 2),
                          layer.Gate(sums, 0), layer.Gate(sums, 1), at(5), h},
                         at(1), at(2), at(3), at(4))[0];
    }
    out[0] = call.Copy(layer.NewSeries(), out[1]);
    for (Tensor& series : out)
      series = call.Cast(series, in.bias_input.dtype());
    return out;
  }
};

struct GruStateGradient : CellFormula<5> {
  static auto Apply(auto grad_y, auto grad_h, auto update, auto fresh,
                    auto before) {
    const auto grad = grad_y + grad_h;
    return std::array{grad * (before - fresh) * update * (1 - update),
                      grad * (1 - update) * (1 - fresh * fresh), grad * update};
  }
};

struct VendorGruBackward : CellFormula<4> {
  static constexpr auto kOp = "npu::npu_gru_backward";
  static constexpr auto kSignature =
      "(Tensor? grady, Tensor? gradh, Tensor input, Tensor weight_input, "
      "Tensor weight_hidden, Tensor bias_input, Tensor bias_hidden, "
      "Tensor seq_length, Tensor hx, Tensor y_output, Tensor h_output, "
      "Tensor output_updata, Tensor output_reset, Tensor output_new, "
      "Tensor hidden_new) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "weight_input, weight_hidden, input, bias_input, bias_hidden, hx";

  static auto Apply(auto grad_update, auto grad_new, auto reset, auto h_new) {
    const auto grad_reset = grad_new * h_new * reset * (1 - reset);
    return std::array{grad_reset, grad_reset, grad_update, grad_new * reset};
  }

  struct Arguments : WithGruWeights<NamedArguments> {
    CARDLESS_ARGUMENT(Tensor, grady);
    CARDLESS_ARGUMENT(Tensor, gradh);
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Tensor, y_output);
    CARDLESS_ARGUMENT(Tensor, h_output);
    CARDLESS_ARGUMENT(Tensor, output_updata);
    CARDLESS_ARGUMENT(Tensor, output_reset);
    CARDLESS_ARGUMENT(Tensor, output_new);
    CARDLESS_ARGUMENT(Tensor, hidden_new);
  };

  static std::array<Tensor, 6> Plan(Call call, const Arguments& in) {
    const RecurrentLayer layer(call, in.input, "bias_input", in.bias_input, 3);
    const std::array<Tensor, 4> weights = in.Weights(layer);
    AcceptShape(call, "y_output", in.y_output, in.h_output.sizes());
    const Tensor grad_y = layer.Series("grady", in.grady);
    const Tensor update = layer.Series("output_updata", in.output_updata);
    const Tensor reset = layer.Series("output_reset", in.output_reset);
    const Tensor fresh = layer.Series("output_new", in.output_new);
    const Tensor h_new = layer.Series("hidden_new", in.hidden_new);
    const Tensor states = layer.Delayed(layer.State("hx", in.hx),
                                        layer.Series("h_output", in.h_output));
    const int64_t last = layer.steps() - 1;
    Tensor grad_h = RecurrentLayer::At(layer.Series("gradh", in.gradh), last);
    const Tensor x_grads = layer.NewSeries(3);
    const Tensor h_grads = layer.NewSeries(3);
    for (int64_t step = last; step >= 0; --step) {
      const auto at = [&](Tensor series) {
        return RecurrentLayer::At(series, step);
      };
      const Tensor x = at(x_grads);
      const Tensor h = at(h_grads);
      const auto [grad_update, grad_new, carried] = Map<GruStateGradient>(
          call, {at(grad_y), grad_h, at(update), at(fresh), at(states)},
          layer.Gate(x, 1), layer.Gate(x, 2), layer.NewState());
      Map<VendorGruBackward>(
          call, {grad_update, grad_new, at(reset), at(h_new)}, layer.Gate(x, 0),
          layer.Gate(h, 0), layer.Gate(h, 1), layer.Gate(h, 2));
      grad_h = layer.Project(h, weights[1].MoveLast(0), carried);
    }
    const auto of_weight = [&](Tensor weight, Tensor rows, Tensor grads) {
      return layer.GradientOf(
          weight, layer.WeightGradient(layer.New(weight.sizes()), rows, grads));
    };
    return {of_weight(in.weight_input, layer.input(), x_grads),
            of_weight(in.weight_hidden, states, h_grads),
            layer.GradientOf(in.input,
                             layer.Project(x_grads, weights[0].MoveLast(0))),
            layer.GradientOf(in.bias_input, layer.BiasGradient(x_grads)),
            layer.GradientOf(in.bias_hidden, layer.BiasGradient(h_grads)),
            layer.GradientOf(in.hx, grad_h)};
  }
};

}  // namespace

CARDLESS_EXPORT(VendorLstm, VendorLstmBackward, DirectedLstmBackward, VendorGru,
                VendorGruBackward);

}  // namespace cardless
