#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "core/plugin/kernel.h"
#include "ops/aten/recurrent/cells.h"
#include "ops/aten/recurrent/layer.h"

namespace cardless {
namespace {

// The rows that one sample takes and gives in one step.
template <typename T>
struct StepRows {
  const float* from_input;
  const float* from_hidden;
  const float* input_bias;
  const float* hidden_bias;
  const T* hidden;
  // This is an LSTM's cell state or a GRU's hidden state, with full precision.
  float* state;
  T* output;
  T* kept;  // It is null if there will be no backward pass.
};

template <typename Cell, typename T>
void Step(const StepRows<T>& rows, Units units) {
  const auto gate = [&](int i) {
    return (units.Load(rows.from_input, i) + units.Load(rows.input_bias, i)) +
           (units.Load(rows.from_hidden, i) + units.Load(rows.hidden_bias, i));
  };
  const auto finish = [&](auto output, auto state, auto... kept) {
    units.Store(rows.output, 0, output);
    units.Store(rows.state, 0, state);
    static_assert(sizeof...(kept) == Cell::kKept);
    int part = 0;
    if (rows.kept != nullptr) (units.Store(rows.kept, part++, kept), ...);
  };
  units.FetchNext<Cell::kGates>(rows.from_input);
  units.FetchNext<Cell::kGates>(rows.from_hidden);
  const auto state = units.Load(rows.state);
  if constexpr (std::is_same_v<Cell, LstmLayout>) {
    const auto [hy, cy, i, f, g, o] =
        LstmStep::Apply(gate(0), gate(1), gate(2), gate(3), state);
    finish(hy, cy, state, cy, i, f, g, o, units.Load(rows.hidden));
  } else {
    const auto [hy, reset, update, fresh, hx, hidden] = GruStep::Apply(
        gate(0), gate(1), units.Load(rows.from_input, 2),
        units.Load(rows.input_bias, 2), units.Load(rows.from_hidden, 2),
        units.Load(rows.hidden_bias, 2), state);
    finish(hy, hy, reset, update, fresh, hx, hidden);
  }
}

template <typename T, typename Cell>
struct ForwardKernel {
  void operator()(Run run, View<T> output, View<T> hy, View<T> cy,
                  View<T> workspace, View<const T> input, View<const T> hx,
                  View<const T> cx, View<const T> input_weight,
                  View<const T> hidden_weight, View<const T> input_bias,
                  View<const T> hidden_bias) const {
    // The inputs of several steps are multiplied at once. This many rows make
    // up for packing the weight, and their gates still stay in the cache.
    constexpr int64_t kRowsAtOnce = 192;
    const int64_t batch = sizes.batch;
    const int64_t width = sizes.width;
    const int64_t gates = sizes.gates();
    const int64_t chunk =
        std::min((kRowsAtOnce + batch - 1) / batch, sizes.steps);
    const auto widened = [&](View<const T> tensor, int64_t count) {
      auto* copy = run.Scratch<float>(count);
      CastArray(copy, DataOrNull(tensor), count);
      return copy;
    };
    const float* const input_biases = widened(input_bias, gates);
    const float* const hidden_biases = widened(hidden_bias, gates);
    float* const state = widened(cx ? cx : hx, batch * width);
    auto* const from_inputs = run.Scratch<float>(chunk * batch * gates);
    auto* const from_hidden = run.Scratch<float>(batch * gates);
    T* const kept = DataOrNull(workspace);

    CardlessMatrix hidden = MatrixAt(hx, 0);
    int64_t first_time = 0;
    for (int64_t i = 0; i < sizes.steps; ++i) {
      if (i % chunk == 0) {
        const int64_t count = std::min(chunk, sizes.steps - i);
        first_time = std::min(sizes.TimeOf(i), sizes.TimeOf(i + count - 1));
        run.Multiply(
            DenseMatrix(from_inputs, count * batch, gates),
            RowsOf(MatrixAt(input, 0), first_time * batch, count * batch),
            Transposed(MatrixAt(input_weight, 0)), /*accumulate=*/false);
      }
      run.Multiply(DenseMatrix(from_hidden, batch, gates), hidden,
                   Transposed(MatrixAt(hidden_weight, 0)),
                   /*accumulate=*/false);
      const int64_t row = sizes.TimeOf(i) * batch;
      const float* from_input =
          from_inputs + (row - first_time * batch) * gates;
      const auto* before = static_cast<const T*>(hidden.data);
      T* const after = output.data() + row * width;
      ForEachUnits(run, sizes, [=](int64_t sample, Units units) {
        Step<Cell, T>(
            {from_input + sample * gates, from_hidden + sample * gates,
             input_biases, hidden_biases, before + sample * width,
             state + sample * width, after + sample * width,
             kept == nullptr ? nullptr
                             : kept + (row + sample) * Cell::kKept * width},
            units);
      });
      hidden = DenseMatrix(after, batch, width);
    }
    CastArray(hy.data(), static_cast<const T*>(hidden.data), batch * width);
    if (cy) CastArray(cy.data(), state, batch * width);
  }

  LayerSizes sizes;
};

// One direction of one layer of `aten::lstm`, or of `aten::gru` if there is no
// `cx`. The workspace is empty unless `keeps` is set.
struct RnnLayer {
  static constexpr auto kOp = "cardless::rnn_layer";
  static constexpr auto kSignature =
      "(Tensor input, Tensor hx, Tensor? cx, Tensor w_ih, Tensor w_hh, "
      "Tensor? b_ih, Tensor? b_hh, bool reverse, bool keeps) -> "
      "(Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "[*input.shape[:2], hx.shape[1]], hx, hx, "
      "[*input.shape[:2], hx.shape[1] * (5 if cx is None else 7)]";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Tensor, hx);
    CARDLESS_ARGUMENT(Tensor, cx);
    CARDLESS_ARGUMENT(Tensor, w_ih);
    CARDLESS_ARGUMENT(Tensor, w_hh);
    CARDLESS_ARGUMENT(Tensor, b_ih);
    CARDLESS_ARGUMENT(Tensor, b_hh);
    CARDLESS_ARGUMENT(bool, reverse);
    CARDLESS_ARGUMENT(bool, keeps);
  };

  static std::array<Tensor, 4> Plan(Call call, const Arguments& in) {
    const auto sizes =
        LayerSizes::Of(call, in.input, in.w_ih, in.w_hh, in.reverse);
    call.Check(sizes.is_lstm == static_cast<bool>(in.cx),
               "a hidden weight of shape ", in.w_hh.sizes(), " does not fit ",
               in.cx ? "an LSTM" : "a GRU");
    const Dtype dtype = in.input.dtype();
    const Shape state = {sizes.batch, sizes.width};
    const Tensor hx = Dense(call, "a state", in.hx, in.input, state);
    const Tensor cx = Dense(call, "a state", in.cx, in.input, state);
    const Tensor b_ih =
        Dense(call, "a bias", in.b_ih, in.input, {sizes.gates()});
    const Tensor b_hh =
        Dense(call, "a bias", in.b_hh, in.input, {sizes.gates()});
    const std::array results = {
        call.Result(0, dtype, Shape{sizes.steps} + state),
        call.Result(1, dtype, state),
        call.Result(2, dtype, cx ? state : Shape{0}),
        call.Result(3, dtype,
                    in.keeps ? Shape{sizes.steps, sizes.batch, sizes.kept()}
                             : Shape{0})};
    sizes.Dispatch(call, dtype, [&]<typename T, typename Cell>() {
      LaunchGemms(call, sizes.Flops(in.input.size(2) + sizes.width),
                  ForwardKernel<T, Cell>{sizes}, Writes(results[0]),
                  Writes(results[1]), Writes(cx ? results[2] : Tensor()),
                  Writes(in.keeps ? results[3] : Tensor()),
                  Reads(RowsOfSteps(call, in.input)), Reads(hx), Reads(cx),
                  Reads(in.w_ih), Reads(in.w_hh), Reads(b_ih), Reads(b_hh));
    });
    return results;
  }
};

}  // namespace

CARDLESS_EXPORT(RnnLayer);

}  // namespace cardless
