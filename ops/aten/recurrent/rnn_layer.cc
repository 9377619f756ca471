#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "core/plugin/kernel.h"
#include "ops/aten/recurrent/cells.h"
#include "ops/aten/recurrent/layer.h"

namespace cardless {
namespace {

// A range of a layer's units. One thread multiplies and then activates their
// gates, so that neither those nor their weights leave its cache.
struct Band {
  // Returns how many bands there are. Several need the weights in another
  // order, which pays only for a long enough sequence.
  static int64_t CountFor(const LayerSizes& sizes) {
    constexpr int64_t kLeastSteps = 8;
    constexpr int64_t kLeastUnits = 48;
    if (sizes.steps < kLeastSteps || sizes.width < kLeastUnits) return 1;
    return static_cast<int64_t>(
        std::bit_floor(static_cast<uint64_t>(sizes.width / kLeastUnits)));
  }

  // Bands start at multiples of the widest vector.
  static Band Of(const LayerSizes& sizes, int64_t index) {
    constexpr int64_t kUnit = kCardlessVectorBytes / sizeof(float);
    const int64_t vectors = (sizes.width + kUnit - 1) / kUnit;
    const auto start = [&](int64_t band) {
      return std::min(vectors * band / CountFor(sizes) * kUnit, sizes.width);
    };
    return {start(index), start(index + 1) - start(index)};
  }

  int64_t first;
  int64_t count;
};

// Returns a weight whose rows are sorted by band, and then by gate.
template <typename Cell, typename T>
CardlessMatrix ByBands(Run run, const LayerSizes& sizes, View<const T> weight) {
  const int64_t bands = Band::CountFor(sizes);
  if (bands == 1) return MatrixAt(weight, 0);
  const int64_t depth = weight.size(1);
  T* const sorted = run.Scratch<T>(weight.numel());
  run.ForEach(bands, weight.numel() / bands, [&](int64_t index) {
    const Band band = Band::Of(sizes, index);
    T* to = sorted + Cell::kGates * band.first * depth;
    for (int gate = 0; gate < Cell::kGates; ++gate) {
      to = std::copy_n(weight.Slice(gate * sizes.width + band.first, 1),
                       band.count * depth, to);
    }
  });
  return DenseMatrix(sorted, weight.size(0), depth);
}

// The rows that one sample takes and gives in one step. The first two hold only
// the gates of one band.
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
void Step(const StepRows<T>& rows, Band band, Units units) {
  const Units own = {band.count, units.first - band.first, units.count};
  const auto gate = [&](int i) {
    return (own.Load(rows.from_input, i) + units.Load(rows.input_bias, i)) +
           (own.Load(rows.from_hidden, i) + units.Load(rows.hidden_bias, i));
  };
  const auto finish = [&](auto output, auto state, auto... kept) {
    units.Store(rows.output, 0, output);
    units.Store(rows.state, 0, state);
    static_assert(sizeof...(kept) == Cell::kKept);
    int part = 0;
    if (rows.kept != nullptr) (units.Store(rows.kept, part++, kept), ...);
  };
  own.FetchNext<Cell::kGates>(rows.from_input);
  const auto state = units.Load(rows.state);
  if constexpr (std::is_same_v<Cell, LstmLayout>) {
    const auto [hy, cy, i, f, g, o] =
        LstmStep::Apply(gate(0), gate(1), gate(2), gate(3), state);
    finish(hy, cy, state, cy, i, f, g, o, units.Load(rows.hidden));
  } else {
    const auto [hy, reset, update, fresh, hx, hidden] = GruStep::Apply(
        gate(0), gate(1), own.Load(rows.from_input, 2),
        units.Load(rows.input_bias, 2), own.Load(rows.from_hidden, 2),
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
    const int64_t bands = Band::CountFor(sizes);
    const int64_t chunk =
        std::min((kRowsAtOnce + batch - 1) / batch, sizes.steps);
    const CardlessMatrix w_ih = ByBands<Cell>(run, sizes, input_weight);
    const CardlessMatrix w_hh = ByBands<Cell>(run, sizes, hidden_weight);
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

    // A step reads a band's weights, and a vector multiplies them for a sample.
    const int64_t cost = gates / bands * width * (1 + batch / kLanesFor<float>);
    CardlessMatrix hidden = MatrixAt(hx, 0);
    for (int64_t i = 0; i < sizes.steps; ++i) {
      const int64_t first = i - i % chunk;
      const int64_t count = std::min(chunk, sizes.steps - first);
      const int64_t first_row =
          std::min(sizes.TimeOf(first), sizes.TimeOf(first + count - 1)) *
          batch;
      const int64_t row = sizes.TimeOf(i) * batch;
      const auto* before = static_cast<const T*>(hidden.data);
      T* const after = output.data() + row * width;
      run.ForEach(bands, cost, [&](int64_t index) {
        const Band band = Band::Of(sizes, index);
        const int64_t first_gate = Cell::kGates * band.first;
        const int64_t pitch = Cell::kGates * band.count;
        const auto project = [&](float* sums, const CardlessMatrix& rows,
                                 const CardlessMatrix& weight) {
          run.Multiply(DenseMatrix(sums, rows.rows, pitch), rows,
                       Transposed(RowsOf(weight, first_gate, pitch)),
                       /*accumulate=*/false);
        };
        float* const of_inputs = from_inputs + chunk * batch * first_gate;
        float* const of_hidden = from_hidden + batch * first_gate;
        if (i == first) {
          project(of_inputs,
                  RowsOf(MatrixAt(input, 0), first_row, count * batch), w_ih);
        }
        project(of_hidden, hidden, w_hh);
        ForEachUnits(run, sizes, band.first, band.first + band.count,
                     [=](int64_t sample, Units units) {
                       Step<Cell, T>(
                           {of_inputs + (row - first_row + sample) * pitch,
                            of_hidden + sample * pitch, input_biases,
                            hidden_biases, before + sample * width,
                            state + sample * width, after + sample * width,
                            kept == nullptr
                                ? nullptr
                                : kept + (row + sample) * Cell::kKept * width},
                           band, units);
                     });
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
                  Reads(call.Reshape(in.w_ih, in.w_ih.sizes())),
                  Reads(call.Reshape(in.w_hh, in.w_hh.sizes())), Reads(b_ih),
                  Reads(b_hh));
    });
    return results;
  }
};

}  // namespace

CARDLESS_EXPORT(RnnLayer);

}  // namespace cardless
