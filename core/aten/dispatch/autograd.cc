#include "core/aten/dispatch/autograd.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/VariableTypeUtils.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/library.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "core/aten/compat.h"
#include "core/aten/device/arguments.h"
#include "core/aten/device/library.h"

namespace cardless::aten {
namespace {

namespace autograd = torch::autograd;
using autograd::variable_list;
using Kind = Derivative::Source::Kind;

variable_list TensorsIn(const c10::IValue& value) {
  variable_list tensors;
  MapTensors(value,
             [&](const at::Tensor& t) { return tensors.emplace_back(t); });
  return tensors;
}

// Replaces each tensor of an argument or a result by its index, so that the
// saved value does not keep the tensor alive.
c10::IValue Hollow(const c10::IValue& value,
                   absl::FunctionRef<size_t(const at::Tensor&)> number) {
  return MapTensors(value, [&](const at::Tensor& tensor) {
    return at::detail::scalar_tensor_static(
        static_cast<int64_t>(number(tensor)), at::kLong, at::kCPU);
  });
}

c10::IValue Refill(const c10::IValue& hollow,
                   absl::FunctionRef<at::Tensor(size_t)> tensor) {
  return MapTensors(hollow, [&](const at::Tensor& number) {
    return tensor(*number.const_data_ptr<int64_t>());
  });
}

class PluginBackward final : public autograd::Node {
 public:
  PluginBackward(const c10::FunctionSchema& schema,
                 std::shared_ptr<const Derivative> derivative)
      : schema_(schema), derivative_(std::move(derivative)) {}

  std::string name() const override {
    return schema_.name().substr(schema_.name().rfind(':') + 1) + "Backward";
  }

  void Before(c10::ArrayRef<c10::IValue> arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      const bool is_written = IsWritten(schema_.arguments()[i]);
      first_edges_.push_back(num_outputs());
      for (const at::Tensor& tensor : TensorsIn(arguments[i])) {
        if (is_written) autograd::check_inplace(tensor, /*requires_grad=*/true);
        add_next_edge(autograd::impl::gradient_edge(tensor));
      }
      if (!derivative_->Uses({Kind::kArgument, i})) continue;
      values_[{Kind::kArgument, i}] =
          Hollow(arguments[i], [&](const at::Tensor& tensor) {
            return Save(is_written ? tensor.clone() : tensor,
                        /*is_output=*/false, /*is_inplace_on_view=*/false);
          });
    }
    first_edges_.push_back(num_outputs());
  }

  // A result whose gradient no rule takes is not differentiable.
  void After(c10::ArrayRef<c10::IValue> results) {
    for (size_t i = 0; i < results.size(); ++i) {
      const bool in_place = DestinationOf(schema_, i).has_value();
      if (derivative_->Uses({Kind::kGradient, i})) {
        values_[{Kind::kGradient, i}] = Hollow(
            results[i],
            [&](const at::Tensor& tensor) { return Adopt(tensor, in_place); });
      }
      if (derivative_->Uses({Kind::kResult, i})) {
        values_[{Kind::kResult, i}] =
            Hollow(results[i], [&](const at::Tensor& tensor) {
              return Save(tensor, /*is_output=*/true,
                          in_place && tensor.is_view());
            });
      }
    }
  }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    for (autograd::SavedVariable& saved : saved_) saved.reset_data();
  }

 private:
  variable_list apply(variable_list&& incoming) override {
    const std::scoped_lock lock(mutex_);
    for (size_t i = 0; i + 1 < first_edges_.size(); ++i) {
      TORCH_CHECK_NOT_IMPLEMENTED(!IsWanted(i) || derivative_->Covers(i),
                                  "the backward of ", schema_.name(),
                                  " has no gradient for `",
                                  schema_.arguments()[i].name(), "`");
    }
    variable_list outgoing(num_outputs());
    for (const Derivative::Rule& rule : derivative_->rules) {
      const auto is_wanted = [&](const auto& i) { return i && IsWanted(*i); };
      if (std::ranges::none_of(rule.targets, is_wanted)) continue;
      const torch::jit::Stack results = Call(rule, incoming);
      for (size_t i = 0; i < results.size(); ++i) {
        if (const auto& target = rule.targets[i])
          Deliver(TensorsIn(results[i]), *target, outgoing);
      }
    }
    return outgoing;
  }

  torch::jit::Stack Call(const Derivative::Rule& rule,
                         const variable_list& incoming) {
    const auto op = c10::Dispatcher::singleton().findSchema(rule.op);
    TORCH_CHECK(op, "the backward of ", schema_.name(), " calls ", rule.op,
                ", which is not defined");
    TORCH_CHECK(op->schema().returns().size() == rule.targets.size(),
                "the backward of ", schema_.name(), " expects ",
                rule.targets.size(), " results of ", op->schema());
    const auto gradient = [&](size_t i) {
      return incoming[i].defined() ? incoming[i]
                                   : input_metadata(i).zeros_like();
    };
    const auto saved = [&](size_t i) { return saved_[i].unpack(getptr()); };
    torch::jit::Stack stack;
    for (const auto& [kind, index] : rule.sources)
      stack.push_back(values_[{kind, index}]);
    // The check runs while indices stand for the tensors, because checking an
    // optional tensor would fix its symbolic sizes. The check accepts no
    // symbolic integer either.
    std::ranges::replace_if(stack, &c10::IValue::isSymInt, 0);
    op->schema().checkAndNormalizeInputs(stack);
    for (size_t i = 0; i < rule.sources.size(); ++i) {
      const auto& [kind, index] = rule.sources[i];
      const c10::IValue& hollow = values_[{kind, index}];
      stack[i] = kind == Kind::kGradient ? Refill(hollow, gradient)
                                         : Refill(hollow, saved);
    }
    op->callBoxed(stack);
    return stack;
  }

  // An empty list of gradients stands for zeros.
  void Deliver(const variable_list& gradients, size_t argument,
               variable_list& outgoing) const {
    const size_t count = first_edges_[argument + 1] - first_edges_[argument];
    if (gradients.empty() || count == 0) return;
    TORCH_CHECK(gradients.size() == count, "the backward of ", schema_.name(),
                " gave ", gradients.size(), " gradients for the ", count,
                " tensors of `", schema_.arguments()[argument].name(), "`");
    std::ranges::copy(gradients, &outgoing[first_edges_[argument]]);
  }

  bool IsWanted(size_t argument) const {
    return task_should_compute_output(
        {{first_edges_[argument], first_edges_[argument + 1]}});
  }

  size_t Save(const at::Tensor& tensor, bool is_output,
              bool is_inplace_on_view) {
    saved_.emplace_back(tensor, is_output, is_inplace_on_view);
    return saved_.size() - 1;
  }

  // Makes this node the result's grad_fn, and returns the index of the result's
  // gradient among the node's inputs.
  size_t Adopt(const at::Tensor& result, bool in_place) {
    if (!result.is_floating_point()) {
      add_input_metadata(result);
    } else if (in_place) {
      autograd::rebase_history(result, getptr());
    } else {
      autograd::set_history(result, getptr());
    }
    return num_inputs() - 1;
  }

  const c10::FunctionSchema& schema_;
  const std::shared_ptr<const Derivative> derivative_;
  // The index of each argument's first edge, and then the number of edges.
  std::vector<size_t> first_edges_;
  // The saved values, with indices in place of their tensors.
  std::map<std::pair<Kind, size_t>, c10::IValue> values_;
  std::vector<autograd::SavedVariable> saved_;
};

class AutogradKernel final : public c10::OperatorKernel {
 public:
  explicit AutogradKernel(std::shared_ptr<const Derivative> derivative)
      : derivative_(std::move(derivative)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
    const c10::FunctionSchema& schema = op.schema();
    const auto arguments = torch::jit::last(*stack, schema.arguments().size());
    compat::NodePointer<PluginBackward> node;
    if (NeedsGradient(schema, arguments)) {
      TORCH_CHECK(InputsOf(schema).size() == arguments.size(), schema.name(),
                  "(): functions with out=... arguments don't support "
                  "automatic differentiation, but one of the arguments "
                  "requires grad.");
      node = compat::MakeNode<PluginBackward>(schema, derivative_);
      node->Before(arguments);
    }
    {
      const at::AutoDispatchBelowAutograd below;
      op.redispatchBoxed(keys & c10::after_autograd_keyset, stack);
    }
    if (node) node->After(torch::jit::last(*stack, schema.returns().size()));
  }

 private:
  static bool NeedsGradient(const c10::FunctionSchema& schema,
                            c10::ArrayRef<c10::IValue> arguments) {
    bool needed = false;
    for (const c10::IValue& argument : arguments) {
      for (const at::Tensor& tensor : TensorsIn(argument)) {
        TORCH_CHECK_NOT_IMPLEMENTED(!autograd::isFwGradDefined(tensor),
                                    schema.name(),
                                    " has no forward-mode gradient");
        needed |= tensor.requires_grad();
      }
    }
    return needed && at::GradMode::is_enabled();
  }

  const std::shared_ptr<const Derivative> derivative_;
};

}  // namespace

void SetDerivative(const std::string& name,
                   std::shared_ptr<const Derivative> derivative) {
  static absl::NoDestructor<std::map<std::string, torch::Library>> libraries;
  libraries->erase(name);
  if (derivative == nullptr) return;
  torch::Library& library =
      libraries
          ->try_emplace(name, torch::Library::IMPL, NamespaceOf(name),
                        std::nullopt, __FILE__, __LINE__)
          .first->second;
  const auto serve = [&](c10::DispatchKey key) {
    library.impl(name.c_str(),
                 torch::dispatch(
                     key, torch::CppFunction::makeFromBoxedFunctor(
                              std::make_unique<AutogradKernel>(derivative))));
  };
  serve(c10::DispatchKey::AutogradPrivateUse1);
  if (NamespaceOf(name) != "aten") serve(c10::DispatchKey::AutogradMeta);
}

}  // namespace cardless::aten
