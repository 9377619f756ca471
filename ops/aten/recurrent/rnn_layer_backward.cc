#include <array>
#include <cstdint>
#include <type_traits>

#include "core/plugin/contraction.h"
#include "core/plugin/kernel.h"
#include "ops/aten/recurrent/cells.h"
#include "ops/aten/recurrent/gates.h"
#include "ops/aten/recurrent/layer.h"
#include "ops/lib/common/list_length.h"

namespace cardless {
namespace {

// The gradients that one sample takes and gives in one step.
template <typename T>
struct GradientRows {
  const T* kept;
  const T* output;  // It is null if the output has no gradient.
  // This is the hidden state's gradient from the gates of the next step.
  const float* hidden;
  // This is that of an LSTM's cell state, or what bypasses a GRU's gates.
  float* carried;
  T* input_gates;
  T* hidden_gates;
};

template <typename Cell, typename T>
void StepBack(const GradientRows<T>& rows, Units units) {
  const auto kept = [&](int part) { return units.Load(rows.kept, part); };
  units.FetchNext<Cell::kKept>(rows.kept);
  units.FetchNext<Cell::kGates>(rows.input_gates);
  units.FetchNext<1>(rows.hidden);
  auto grad = units.Load(rows.hidden);
  if (rows.output != nullptr) {
    units.FetchNext<1>(rows.output);
    grad = grad + units.Load(rows.output);
  }
  const auto carried = units.Load(rows.carried);
  const auto store = [&](const auto& grads) {
    constexpr int kGates = Cell::kGates;
#pragma GCC unroll 4
    for (int i = 0; i < kGates; ++i) {
      units.Store(rows.input_gates, i, grads[i]);
      if constexpr (std::is_same_v<Cell, GruLayout>)
        units.Store(rows.hidden_gates, i, grads[kGates + i]);
    }
    units.Store(rows.carried, 0, grads.back());
  };
  if constexpr (std::is_same_v<Cell, LstmLayout>) {
    store(LstmStepBackward::Apply(grad, carried, kept(0), kept(1), kept(2),
                                  kept(3), kept(4), kept(5)));
  } else {
    store(GruStepBackward::Apply(grad + carried, kept(0), kept(1), kept(2),
                                 kept(3), kept(4)));
  }
}

// Computes the gradients of the first states, and of the gates of every step.
// An LSTM has no `grad_hidden_gates`, since they equal those of the input.
template <typename T, typename Cell>
struct BackwardKernel {
  void operator()(Run run, View<T> grad_input_gates, View<T> grad_hidden_gates,
                  View<T> grad_hx, View<T> grad_cx, View<const T> grad_output,
                  View<const T> grad_hy, View<const T> grad_cy,
                  View<const T> hidden_weight, View<const T> workspace) const {
    const int64_t batch = sizes.batch;
    const int64_t width = sizes.width;
    const int64_t gates = sizes.gates();
    auto* const hidden = run.Scratch<float>(batch * width);
    auto* const carried = run.Scratch<float>(batch * width);
    CastArray(hidden, DataOrNull(grad_hy), batch * width);
    CastArray(carried, DataOrNull(grad_cy), batch * width);
    const T* const kept = workspace.data();
    const T* const output = DataOrNull(grad_output);
    T* const input_gates = grad_input_gates.data();
    T* const hidden_gates =
        grad_hidden_gates ? grad_hidden_gates.data() : input_gates;

    for (int64_t i = sizes.steps - 1; i >= 0; --i) {
      const int64_t first_row = sizes.TimeOf(i) * batch;
      ForEachUnits(run, sizes, 0, width, [=](int64_t sample, Units units) {
        const int64_t row = first_row + sample;
        StepBack<Cell, T>(
            {kept + row * Cell::kKept * width,
             output == nullptr ? nullptr : output + row * width,
             hidden + sample * width, carried + sample * width,
             input_gates + row * gates, hidden_gates + row * gates},
            units);
      });
      run.Multiply(DenseMatrix(hidden, batch, width),
                   DenseMatrix(hidden_gates + first_row * gates, batch, gates),
                   MatrixAt(hidden_weight, 0), /*accumulate=*/false);
    }
    if (grad_cx) {
      CastArray(grad_cx.data(), carried, batch * width);
    } else {
      for (int64_t i = 0; i < batch * width; ++i) hidden[i] += carried[i];
    }
    CastArray(grad_hx.data(), hidden, batch * width);
  }

  LayerSizes sizes;
};

// Gives the gradients of the tensors of `cardless::rnn_layer`, in their order.
// `output_mask` says whether the input needs one, and whether the weights and
// biases do. The others are empty, as is that of an LSTM's `b_hh`, which would
// equal that of `b_ih`.
struct RnnLayerBackward {
  static constexpr auto kOp = "cardless::rnn_layer_backward";
  static constexpr auto kSignature =
      "(Tensor? grad_output, Tensor? grad_hy, Tensor? grad_cy, Tensor input, "
      "Tensor w_ih, Tensor w_hh, Tensor workspace, bool reverse, "
      "bool[2] output_mask) -> "
      "(Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "state = [input.shape[1], w_hh.shape[1]]\n"
      "input, state, state, w_ih, w_hh, [w_hh.shape[0]], [w_hh.shape[0]]";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, grad_output);
    CARDLESS_ARGUMENT(Tensor, grad_hy);
    CARDLESS_ARGUMENT(Tensor, grad_cy);
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Tensor, w_ih);
    CARDLESS_ARGUMENT(Tensor, w_hh);
    CARDLESS_ARGUMENT(Tensor, workspace);
    CARDLESS_ARGUMENT(bool, reverse);
    CARDLESS_ARGUMENT(Shape, output_mask);
  };

  static std::array<Tensor, 7> Plan(Call call, const Arguments& in) {
    CheckLength(call, "output_mask", in.output_mask, 2);
    const auto sizes =
        LayerSizes::Of(call, in.input, in.w_ih, in.w_hh, in.reverse);
    call.Check(sizes.is_lstm || !in.grad_cy, "a GRU has no grad_cy");
    const Dtype dtype = in.input.dtype();
    const Shape state = {sizes.batch, sizes.width};
    const auto dense = [&](const char* name, Tensor tensor,
                           const Shape& shape) {
      return Dense(call, name, tensor, in.input, shape);
    };
    const Tensor workspace = dense("a workspace", in.workspace,
                                   {sizes.steps, sizes.batch, sizes.kept()});
    const Tensor grad_output =
        dense("grad_output", in.grad_output, Shape{sizes.steps} + state);
    const Tensor grad_hy = dense("grad_hy", in.grad_hy, state);
    const Tensor grad_cy = dense("grad_cy", in.grad_cy, state);

    const bool has_weights = in.output_mask[1] != 0;
    const auto result = [&](int index, bool is_wanted, const Shape& shape) {
      return call.Result(index, dtype, is_wanted ? shape : Shape{0});
    };
    std::array<Tensor, 7> results = {
        result(0, in.output_mask[0] != 0, in.input.sizes()),
        result(1, true, state), result(2, sizes.is_lstm, state),
        result(3, has_weights, in.w_ih.sizes()),
        result(4, has_weights, in.w_hh.sizes())};

    const Shape all_gates = {sizes.steps * sizes.batch, sizes.gates()};
    const Tensor input_gates = call.Temporary(dtype, all_gates);
    const Tensor hidden_gates =
        sizes.is_lstm ? input_gates : call.Temporary(dtype, all_gates);
    sizes.Dispatch(call, dtype, [&]<typename T, typename Cell>() {
      LaunchGemms(
          call, sizes.Flops(sizes.width), BackwardKernel<T, Cell>{sizes},
          Writes(input_gates), Writes(sizes.is_lstm ? Tensor() : hidden_gates),
          Writes(results[1]), Writes(sizes.is_lstm ? results[2] : Tensor()),
          Reads(grad_output), Reads(grad_hy), Reads(grad_cy),
          Reads(ForEveryStep(call, in.w_hh, sizes)), Reads(workspace));
      if (!has_weights) return;
      Contract(call, {}, results[4], hidden_gates.Arrange({1, 0}),
               RowsOfSteps(call, workspace)
                   .Narrow(1, Cell::kHidden * sizes.width, sizes.width));
    });
    if (in.output_mask[0] != 0)
      Contract(call, {}, RowsOfSteps(call, results[0]), input_gates, in.w_ih);
    if (has_weights) {
      Contract(call, {}, results[3], input_gates.Arrange({1, 0}),
               RowsOfSteps(call, in.input));
    }
    results[5] =
        has_weights ? BiasGradient(call, 5, input_gates) : result(5, false, {});
    results[6] = has_weights && !sizes.is_lstm
                     ? BiasGradient(call, 6, hidden_gates)
                     : result(6, false, {});
    return results;
  }

  // The engine reads a weight in place if it is contiguous along K. With enough
  // steps, that makes up for transposing it once.
  static Tensor ForEveryStep(Call call, Tensor weight,
                             const LayerSizes& sizes) {
    constexpr int64_t kLeastSteps = 8;
    constexpr int64_t kLeastSide = 16;
    if (sizes.steps < kLeastSteps || sizes.batch < kLeastSide ||
        sizes.width < 4 * kLeastSide)
      return weight;
    return call.Copy(
        call.Temporary(weight.dtype(), weight.sizes(), {1, weight.size(0)}),
        weight);
  }
};

}  // namespace

CARDLESS_EXPORT(RnnLayerBackward);

}  // namespace cardless
