#include "core/aten/dispatch.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/DeviceGuard.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/str_split.h"
#include "core/aten/arguments.h"
#include "core/aten/call.h"
#include "core/aten/device.h"
#include "core/aten/errors.h"
#include "core/aten/fallback.h"
#include "core/aten/host.h"
#include "core/aten/registration.h"
#include "core/registry/registry.h"
#include "core/runtime/counters.h"

namespace cardless::aten {
namespace {

registry::Registry& Plugins() {
  static absl::NoDestructor<registry::Registry> plugins(HostServices());
  return *plugins;
}

// The one kernel that the dispatcher calls for every plugin.
class PluginKernel final : public c10::OperatorKernel {
 public:
  PluginKernel(const registry::Operator& served,
               const c10::FunctionSchema& schema)
      : served_(served),
        form_{.name = schema.name()},
        counters_(runtime::CountersOf(schema.name())) {
    for (const c10::Argument& argument : schema.arguments()) {
      if (argument.is_out()) break;
      is_dtype_.push_back(
          c10::ScalarTypeType::get()->isSubtypeOf(*argument.real_type()));
    }
    for (size_t i = 0; i < schema.returns().size(); ++i) {
      auto& destination = form_.destinations.emplace_back();
      if (const auto argument = DestinationOf(schema, i)) {
        destination = {*argument, schema.arguments()[*argument].is_out()};
      }
    }
  }

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet,
                  torch::jit::Stack* stack) {
    [[maybe_unused]] static const bool kIsaIsSet = [] {
      Plugins().SetIsa(Runtime().settings().isa);
      return true;
    }();
    try {
      Plan(op.schema(), *stack);
    } catch (const Declined& declined) {
      FallBack(op, stack, declined.reason);
    }
  }

 private:
  void Plan(const c10::FunctionSchema& schema, torch::jit::Stack& stack) {
    const auto arguments = torch::jit::last(stack, schema.arguments().size());
    const c10::Device device = CommonDevice(schema, arguments);
    std::optional<c10::DeviceGuard> guard;
    if (device.index() != CurrentDevice()) guard.emplace(device);

    CardlessCall call(form_, arguments, device);
    absl::InlinedVector<CardlessValue, 12> boxed;
    for (size_t i = 0; i < is_dtype_.size(); ++i) {
      boxed.push_back(call.Box(arguments[i], is_dtype_[i]));
    }
    served_.op.load()->plan(&call, boxed.data(),
                            static_cast<int32_t>(boxed.size()));
    if (call.error) std::rethrow_exception(call.error);
    TORCH_CHECK(call.results.size() == form_.destinations.size(), form_.name,
                ": the plugin gave no results");

    ++(call.ran_generated_code ? counters_.jit : counters_.precompiled);
    torch::jit::drop(stack, arguments.size());
    for (c10::IValue& result : call.results) stack.push_back(std::move(result));
  }

  const registry::Operator& served_;
  Form form_;
  runtime::OpCounters& counters_;
  absl::InlinedVector<bool, 12>
      is_dtype_;  // For each argument that a plan gets.
};

std::string NamespaceOf(const std::string& name) {
  return name.substr(0, name.find(':'));
}

std::optional<c10::OperatorHandle> FindOverload(const std::string& name) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(name, '.');
  return c10::Dispatcher::singleton().findSchema({parts.first, parts.second});
}

// Whether `form` takes the arguments of `schema`, apart from its `out=` ones.
bool TakesSameArguments(const c10::FunctionSchema& form,
                        const c10::FunctionSchema& schema) {
  const auto& arguments = form.arguments();
  return std::equal(arguments.begin(),
                    std::ranges::find_if(arguments, &c10::Argument::is_out),
                    schema.arguments().begin(), schema.arguments().end(),
                    [](const c10::Argument& a, const c10::Argument& b) {
                      return *a.real_type() == *b.real_type();
                    });
}

class Binder {
 public:
  Binder() {
    for (const auto& name : c10::Dispatcher::singleton().getAllOpNames()) {
      overloads_[name.name].push_back(name.overload_name);
    }
  }

  // By signature, since the names of many `out=` forms are irregular.
  void Bind(const registry::Operator& served,
            const c10::OperatorHandle& named) {
    const c10::FunctionSchema& schema = named.schema();
    Register(served, schema);
    for (const std::string& name : {schema.name(), schema.name() + "_"}) {
      for (const std::string& overload : overloads_[name]) {
        const auto form =
            c10::Dispatcher::singleton().findSchema({name, overload});
        if (form && IsFormOf(*form, schema)) Register(served, form->schema());
      }
    }
  }

 private:
  static bool IsFormOf(const c10::OperatorHandle& form,
                       const c10::FunctionSchema& schema) {
    // A kernel for an op that PyTorch composes would hide it from autograd.
    return form.schema().is_mutable() &&
           TakesSameArguments(form.schema(), schema) &&
           form.schema().returns().size() == schema.returns().size() &&
           !form.hasKernelForDispatchKey(c10::DispatchKey::PrivateUse1) &&
           !form.hasKernelForDispatchKey(
               c10::DispatchKey::CompositeImplicitAutograd);
  }

  static void Register(const registry::Operator& served,
                       const c10::FunctionSchema& schema) {
    const std::string name = c10::toString(schema.operator_name());
    NewLibrary(NamespaceOf(name))
        .impl(name.c_str(),
              torch::CppFunction::makeFromBoxedFunctor(
                  std::make_unique<PluginKernel>(served, schema)));
  }

  absl::flat_hash_map<std::string, std::vector<std::string>> overloads_;
};

void Define(const std::string& name, const char* signature) {
  (new torch::Library(torch::Library::FRAGMENT, NamespaceOf(name), std::nullopt,
                      __FILE__, __LINE__))
      ->def((name + signature).c_str());
  // PyTorch's default would only warn, and lose the gradient.
  NewLibrary(NamespaceOf(name), c10::DispatchKey::Autograd)
      .impl(name.c_str(), torch::autograd::autogradNotImplementedFallback());
}

absl::Status Accept(const std::string& name, const CardlessOp& plugin) {
  if (plugin.signature != nullptr && !FindOverload(name))
    Define(name, plugin.signature);
  const auto op = FindOverload(name);
  if (!op) return absl::NotFoundError("PyTorch has no operator " + name);
  if (op->hasKernelForDispatchKey(
          c10::DispatchKey::CompositeImplicitAutograd)) {
    return absl::InvalidArgumentError(
        "PyTorch composes " + name + " from other operators, for its gradient");
  }
  return absl::OkStatus();
}

}  // namespace

void LoadPlugins(const std::vector<std::string>& files) {
  Binder binder;
  for (const std::string& file : files) {
    for (const auto* served : Check(Plugins().Load(file, Accept))) {
      if (const auto named = FindOverload(served->name))
        binder.Bind(*served, *named);
    }
  }
}

std::map<std::string, std::string> PluginFiles() { return Plugins().Files(); }

}  // namespace cardless::aten
