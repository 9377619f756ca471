#include "core/aten/dispatch/recurrent_layers.h"

#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/stack.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/aten/rules/composites.h"
#include "core/aten/rules/rules.h"

namespace cardless::aten {
namespace {

namespace autograd = torch::autograd;
using Tensors = std::vector<at::Tensor>;

constexpr auto kDevice = c10::DeviceType::PrivateUse1;

c10::OperatorHandle Find(const char* name, const char* overload = "") {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, overload);
}

c10::OperatorHandle Original(bool is_lstm) {
  return Find(is_lstm ? "aten::lstm" : "aten::gru", "input");
}

void Compose(bool is_lstm, torch::jit::Stack& stack) {
  Original(is_lstm).callBoxedForDispatchKey(
      c10::DispatchKey::CompositeImplicitAutograd, stack);
}

Tensors TensorsOf(const torch::jit::Stack& stack) {
  Tensors tensors;
  tensors.reserve(stack.size());
  for (const c10::IValue& value : stack)
    tensors.push_back(value.isNone() ? at::Tensor() : value.toTensor());
  return tensors;
}

c10::IValue OrNone(const at::Tensor& tensor) {
  return tensor.defined() ? c10::IValue(tensor) : c10::IValue();
}

// One direction of one layer. Its tensors are the input, the states, the two
// weights and perhaps two biases. Its results are the output and the states.
class Layer : public autograd::Function<Layer> {
 public:
  // NOLINTBEGIN(readability-identifier-naming): PyTorch calls these two.
  static Tensors forward(autograd::AutogradContext* context,
                         at::TensorList tensors, int64_t states, bool reverse) {
    Tensors results = Run(tensors, states, reverse, /*keeps=*/true);
    Tensors saved = tensors.vec();
    saved.push_back(results.back());
    context->save_for_backward(std::move(saved));
    context->saved_data["states"] = states;
    context->saved_data["reverse"] = reverse;
    context->set_materialize_grads(false);
    results.resize(1 + states);
    return results;
  }

  static Tensors backward(autograd::AutogradContext* context,
                          const Tensors& grads) {
    Tensors tensors = context->get_saved_variables();
    const at::Tensor workspace = tensors.back();
    tensors.pop_back();
    const int64_t states = context->saved_data["states"].toInt();
    const bool reverse = context->saved_data["reverse"].toBool();
    // The card's backward is one kernel too, and the forward call was judged.
    const LiftedRules lifted;
    const c10::impl::ExcludeDispatchKeyGuard without_autocast(
        c10::DispatchKey::AutocastPrivateUse1);
    Tensors results;
    if (at::GradMode::is_enabled()) {
      results = ComposedGradients(tensors, grads, states, reverse);
    } else {
      static const c10::OperatorHandle kOp =
          Find("cardless::rnn_layer_backward");
      bool wants_weights = false;
      for (size_t i = 1 + states; i < tensors.size(); ++i)
        wants_weights |= context->needs_input_grad(i);
      torch::jit::Stack stack = {
          OrNone(grads[0]),
          OrNone(grads[1]),
          states == 2 ? OrNone(grads[2]) : c10::IValue(),
          tensors[0],
          tensors[1 + states],
          tensors[2 + states],
          workspace,
          reverse,
          c10::List<bool>{context->needs_input_grad(0), wants_weights}};
      kOp.callBoxed(stack);
      results = TensorsOf(stack);
      // An LSTM's two biases have the same gradient, and a GRU has one state.
      if (states == 2) results.back() = results.end()[-2];
      if (states == 1) results.erase(results.begin() + 2);
    }
    // The last two arguments of forward() have no gradients.
    results.resize(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!context->needs_input_grad(i)) results[i].reset();
    }
    results.resize(tensors.size() + 2);
    return results;
  }
  // NOLINTEND(readability-identifier-naming)

  // Returns the output, two states and the workspace.
  static Tensors Run(at::TensorList tensors, int64_t states, bool reverse,
                     bool keeps) {
    static const c10::OperatorHandle kOp = Find("cardless::rnn_layer");
    constexpr size_t kTensorArguments = 7;
    torch::jit::Stack stack(tensors.begin(), tensors.end());
    if (states == 1) stack.emplace(stack.begin() + 2);
    stack.resize(kTensorArguments);
    torch::jit::push(stack, reverse, keeps);
    kOp.callBoxed(stack);
    return TensorsOf(stack);
  }

 private:
  // Differentiates PyTorch's composite, for gradients that have gradients too.
  static Tensors ComposedGradients(Tensors tensors, const Tensors& grads,
                                   int64_t states, bool reverse) {
    // One tensor may depend on another, and these views keep such paths out.
    Tensors leaves;
    for (at::Tensor& tensor : tensors) {
      tensor = tensor.requires_grad() ? tensor.view_as(tensor)
                                      : tensor.detach().requires_grad_();
      leaves.push_back(tensor);
    }
    const auto in_order = [&](const at::Tensor& sequence) {
      return reverse ? sequence.flip(0) : sequence;
    };
    const at::Tensor hidden = tensors[1].unsqueeze(0);
    const Tensors weights(tensors.begin() + 1 + states, tensors.end());
    torch::jit::Stack stack = {
        in_order(tensors[0]),
        states == 1 ? c10::IValue(hidden)
                    : c10::IValue(Tensors{hidden, tensors[2].unsqueeze(0)}),
        weights};
    torch::jit::push(stack, /*has_biases=*/weights.size() > 2, /*layers=*/1,
                     /*dropout=*/0.0, /*train=*/true, /*bidirectional=*/false,
                     /*batch_first=*/false);
    Compose(states == 2, stack);

    Tensors outputs;
    Tensors seeds;
    for (size_t i = 0; i < grads.size(); ++i) {
      if (!grads[i].defined()) continue;
      const at::Tensor& result = stack[i].toTensor();
      outputs.push_back(i == 0 ? in_order(result) : result.squeeze(0));
      seeds.push_back(grads[i]);
    }
    if (outputs.empty()) return {};
    return autograd::grad(outputs, leaves, seeds, /*retain_graph=*/true,
                          /*create_graph=*/true, /*allow_unused=*/true);
  }
};

// A call of `aten::lstm.input` or `aten::gru.input`.
class Network {
 public:
  explicit Network(c10::ArrayRef<c10::IValue> arguments)
      : input_(arguments[0].toTensor()),
        states_(arguments[1].isTensor() ? Tensors{arguments[1].toTensor()}
                                        : arguments[1].toTensorVector()),
        weights_(arguments[2].toTensorVector()),
        is_lstm_(!arguments[1].isTensor()),
        weights_each_(arguments[3].toBool() ? 4 : 2),
        layers_(arguments[4].toInt()),
        dropout_(arguments[6].toBool() ? arguments[5].toDouble() : 0),
        directions_(arguments[7].toBool() ? 2 : 1),
        batch_first_(arguments[8].toBool()) {}

  bool is_lstm() const { return is_lstm_; }

  // The composite takes the rest, such as projections, and reports what is
  // wrong. Tracers and transforms see its operators, which they know.
  bool IsServed() const {
    const auto is_plain = [&](const at::Tensor& tensor) {
      return tensor.defined() &&
             !tensor.key_set().has_any(c10::functorch_transforms_ks |
                                       c10::python_ks) &&
             !tensor.key_set().has(c10::DispatchKey::Functionalize) &&
             tensor.layout() == at::kStrided && !tensor.is_nested() &&
             tensor.device() == input_.device() && tensor.numel() > 0 &&
             IsComputed(tensor.scalar_type()) &&
             DtypeOf(tensor) == DtypeOf(input_);
    };
    const auto is_state = [&](const at::Tensor& state) {
      return is_plain(state) && state.dim() == 3 &&
             state.size(0) == layers_ * directions_;
    };
    return !c10::impl::dispatch_mode_enabled() && is_plain(input_) &&
           input_.dim() == 3 && states_.size() == (is_lstm_ ? 2 : 1) &&
           std::ranges::all_of(states_, is_state) &&
           std::ssize(weights_) == layers_ * directions_ * weights_each_ &&
           std::ranges::all_of(weights_, is_plain);
  }

  // Returns the output and then the states.
  Tensors Run() const {
    at::Tensor sequence = batch_first_ ? input_.transpose(0, 1) : input_;
    std::vector<Tensors> states(states_.size());
    for (int64_t layer = 0; layer < layers_; ++layer) {
      if (layer > 0 && dropout_ != 0)
        sequence = at::dropout(sequence, dropout_, /*train=*/true);
      Tensors outputs;
      for (int64_t direction = 0; direction < directions_; ++direction) {
        const Tensors results =
            RunLayer(sequence, layer * directions_ + direction, direction == 1);
        outputs.push_back(results[0]);
        for (size_t i = 0; i < states.size(); ++i)
          states[i].push_back(results[1 + i]);
      }
      sequence = directions_ == 1 ? outputs[0] : at::cat(outputs, 2);
    }
    Tensors results = {batch_first_ ? sequence.transpose(0, 1) : sequence};
    for (const Tensors& parts : states) results.push_back(at::stack(parts));
    return results;
  }

 private:
  // The rules of some cards change how float64 is computed, op by op.
  static bool IsComputed(at::ScalarType dtype) {
    return dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16;
  }

  // Autocast would lower each of the composite's operators.
  static at::ScalarType DtypeOf(const at::Tensor& tensor) {
    return at::autocast::is_autocast_enabled(kDevice)
               ? at::autocast::get_autocast_dtype(kDevice)
               : tensor.scalar_type();
  }

  Tensors RunLayer(const at::Tensor& sequence, int64_t index,
                   bool reverse) const {
    Tensors tensors = {sequence};
    for (const at::Tensor& state : states_)
      tensors.push_back(state.size(0) == 1 ? state.squeeze(0) : state[index]);
    const auto first = weights_.begin() + index * weights_each_;
    tensors.insert(tensors.end(), first, first + weights_each_);
    bool keeps = false;
    for (at::Tensor& tensor : tensors) {
      if (DtypeOf(tensor) != tensor.scalar_type())
        tensor = at::autocast::cached_cast(DtypeOf(tensor), tensor, kDevice);
      keeps |= tensor.requires_grad() && at::GradMode::is_enabled();
    }
    return keeps ? Layer::apply(at::TensorList(tensors), std::ssize(states_),
                                reverse)
                 : Layer::Run(tensors, std::ssize(states_), reverse, keeps);
  }

  const at::Tensor input_;
  const Tensors states_;
  const Tensors weights_;
  const bool is_lstm_;
  const int64_t weights_each_;
  const int64_t layers_;
  const double dropout_;
  const int64_t directions_;
  const bool batch_first_;
};

void RunNetwork(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const size_t count = op.schema().arguments().size();
  const Network network(torch::jit::last(*stack, count));
  if (!network.IsServed()) return Compose(network.is_lstm(), *stack);
  torch::jit::drop(*stack, count);
  for (at::Tensor& result : network.Run())
    stack->emplace_back(std::move(result));
}

}  // namespace

void RegisterRecurrentLayers() {
  auto* library = new torch::Library(torch::Library::FRAGMENT, "cardless",
                                     std::nullopt, __FILE__, __LINE__);
  for (const bool is_lstm : {true, false}) {
    const c10::OperatorHandle original = Original(is_lstm);
    const char* name = is_lstm ? "cardless::lstm" : "cardless::gru";
    library->def(original.schema().cloneWithName(name, ""));
    library->impl(name,
                  torch::dispatch(
                      c10::DispatchKey::CompositeImplicitAutograd,
                      torch::CppFunction::makeFromBoxedFunction<RunNetwork>()));
    SetStandIn(c10::toString(original.operator_name()), name);
  }
}

}  // namespace cardless::aten
