#include "core/aten/dispatch/dispatch.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "core/aten/device/arguments.h"
#include "core/aten/device/library.h"
#include "core/aten/dispatch/autograd.h"
#include "core/aten/dispatch/derivative.h"
#include "core/aten/dispatch/foreach.h"
#include "core/aten/dispatch/schemas.h"
#include "core/aten/fallback/fallback.h"
#include "core/aten/plugin_host/kernel_table.h"
#include "core/aten/plugin_host/plugin_kernel.h"
#include "core/aten/plugin_host/traits.h"
#include "core/aten/rules/composites.h"

namespace cardless::aten {
namespace {

using c10::DispatchKey;
using registry::Origin;

// The facts that each built-in plugin declares, which a replacement inherits.
std::map<std::string, Traits>& BuiltInTraits() {
  static absl::NoDestructor<std::map<std::string, Traits>> traits;
  return *traits;
}

// Lets one kernel be registered under a second dispatch key.
class Alias final : public c10::OperatorKernel {
 public:
  explicit Alias(PluginKernel& kernel) : kernel_(kernel) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
    kernel_(op, keys, stack);
  }

 private:
  PluginKernel& kernel_;
};

// The kernel of an operator that another library defines. The dispatcher
// accepts a kernel before there is a schema, so only a call can tell whether
// the two agree.
class External final : public c10::OperatorKernel {
 public:
  External(std::unique_ptr<PluginKernel> kernel, c10::FunctionSchema declared)
      : kernel_(std::move(kernel)), declared_(std::move(declared)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
    if (op.schema() == declared_) return (*kernel_)(op, keys, stack);
    FallBack(op, stack,
             c10::str("its plugin is for the schema \"", declared_, "\""));
  }

 private:
  const std::unique_ptr<PluginKernel> kernel_;
  const c10::FunctionSchema declared_;
};

bool HasForeignKernel(const c10::OperatorName& name) {
  const auto op = c10::Dispatcher::singleton().findOp(name);
  return op && op->hasKernelForDispatchKey(DispatchKey::PrivateUse1) &&
         FindPluginKernel(name) == nullptr &&
         !IsRuledComposite(c10::toString(name));
}

c10::FunctionSchema UnclaimedSchema(const std::string& name,
                                    const char* signature) {
  TORCH_CHECK(!HasForeignKernel(ParseName(name)), name,
              " has a kernel that is no plugin, from cardless's core or from "
              "torch.library");
  return ServableSchema(name, signature);
}

bool HoldsTensors(const c10::Argument& argument) {
  return argument.type()->isSubtypeOf(*c10::TensorType::get()) ||
         argument.type()->isSubtypeOf(*c10::ListType::ofTensors());
}

// An offer that was checked, and can no longer fail.
struct Accepted {
  c10::FunctionSchema schema;
  bool is_external;
  bool is_new;
  std::shared_ptr<const Derivative> derivative;
  Traits traits;
};

Accepted Accept(const registry::Offer& offer) {
  const CardlessOp& op = *offer.op;
  Accepted accepted = {UnclaimedSchema(offer.name, op.signature)};
  const c10::FunctionSchema& schema = accepted.schema;
  accepted.traits = Traits::Parse(op, schema, BuiltInTraits()[offer.name]);
  TORCH_CHECK(op.argument_count == std::ssize(InputsOf(schema)) &&
                  op.result_count == std::ssize(schema.returns()),
              "it takes ", op.argument_count, " arguments and gives ",
              op.result_count, " results, which does not fit the schema \"",
              schema, "\"");
  accepted.is_external =
      IsExternalSignature(op.signature) || IsExternal(offer.name);
  accepted.is_new =
      !accepted.is_external && KnownSchema(schema.operator_name()) == nullptr;
  if (op.backward != nullptr) {
    accepted.derivative =
        std::make_shared<Derivative>(Derivative::Parse(op.backward, schema));
  }
  return accepted;
}

class Loader {
 public:
  explicit Loader(Origin origin) : origin_(origin) {
    for (const auto& name : c10::Dispatcher::singleton().getAllOpNames()) {
      overloads_[name.name].push_back(name.overload_name);
    }
  }

  // `indexed` is null unless the plugin is built in.
  void Load(const std::string& file, const registry::Indexed* indexed) {
    std::vector<Accepted> accepted;
    const auto accept = [&](std::span<const registry::Offer> offers) {
      try {
        for (const auto& offer : offers) {
          if (!IsAbsent(offer.name, *offer.op))
            accepted.push_back(Accept(offer));
        }
        for (const Accepted& op : accepted) {
          if (op.is_external) DeclareExternal(op.schema);
          Add(op.schema, op.traits);
        }
      } catch (const c10::Error& error) {
        return absl::InvalidArgumentError(error.what_without_backtrace());
      }
      return absl::OkStatus();
    };
    auto served = indexed != nullptr ? Plugins().Declare(file, *indexed, accept)
                                     : Plugins().Load(file, accept);
    if (!served.ok()) {
      refusals_.push_back(absl::StrCat("cannot load the plugin ", file, ": ",
                                       served.status().message()));
      return;
    }
    // Every overload that was accepted has a schema by now.
    std::erase_if(*served, [](const registry::Operator* each) {
      return KnownSchema(ParseName(each->name)) == nullptr;
    });
    for (size_t i = 0; i < accepted.size(); ++i) {
      if (origin_ == Origin::kBuiltIn)
        BuiltInTraits()[(*served)[i]->name] = accepted[i].traits;
      Bind(*(*served)[i], accepted[i], accepted[i].schema);
    }
    for (size_t i = 0; i < accepted.size(); ++i) {
      BindForms(*(*served)[i], accepted[i]);
    }
  }

  const std::vector<std::string>& refusals() const { return refusals_; }

 private:
  // A built-in plugin may serve overloads that came with a later PyTorch.
  bool IsAbsent(const std::string& name, const CardlessOp& op) const {
    return origin_ == Origin::kBuiltIn && op.signature == nullptr &&
           KnownSchema(ParseName(name)) == nullptr;
  }

  void Add(const c10::FunctionSchema& schema, const Traits& traits) {
    // A plugin without a size rule may predate kRandom too. Taking a pure
    // operator for random only costs the tracer an optimization.
    if (Define(schema, traits.Has(kCardlessOpIsRandom) || traits.sizes.empty()))
      overloads_[schema.name()].push_back(schema.overload_name());
  }

  void BindForms(const registry::Operator& served, const Accepted& op) {
    // The variants of another library's operator would depend on the order of
    // imports.
    if (op.is_external) return;
    // A new built-in operator is a vendor's, and gets only the variants that
    // the card has.
    if (op.is_new && origin_ == Origin::kAdded && op.traits.aliases.empty()) {
      for (const c10::FunctionSchema& form : DeriveForms(op.schema))
        Add(form, op.traits);
    }
    for (const std::string& name : {op.schema.name(), op.schema.name() + "_"}) {
      for (const std::string& overload : overloads_[name]) {
        const auto form =
            c10::Dispatcher::singleton().findSchema({name, overload});
        if (form && IsFormOf(form->schema(), op.schema) && IsFree(*form))
          Bind(served, op, form->schema());
      }
    }
  }

  // A variant that some plugin names explicitly stays with that plugin.
  static bool IsFree(const c10::OperatorHandle& form) {
    if (const PluginKernel* kernel = FindPluginKernel(form.operator_name()))
      return kernel->served().name != c10::toString(form.operator_name());
    return !HasForeignKernel(form.operator_name()) &&
           !IsComposed(form.operator_name());
  }

  // A replacement that declares no backward keeps that of the built-in plugin.
  void BindDerivative(const std::string& name,
                      const std::shared_ptr<const Derivative>& own) const {
    static absl::NoDestructor<
        std::map<std::string, std::shared_ptr<const Derivative>>>
        built_in;
    if (origin_ == Origin::kBuiltIn) {
      (*built_in)[name] = own;
    } else if (own && NamespaceOf(name) == "aten") {
      DifferentiateForeachByTensor();
    }
    SetDerivative(name, own ? own : (*built_in)[name]);
  }

  void Bind(const registry::Operator& served, const Accepted& op,
            const c10::FunctionSchema& form) const {
    const std::string name = c10::toString(form.operator_name());
    BindDerivative(name, op.derivative);
    PluginKernel* bound = FindPluginKernel(form.operator_name());
    if (bound != nullptr) return bound->Serve(served, form, op.traits);
    ReleaseComposite(name);
    auto kernel = std::make_unique<PluginKernel>(served, form, op.traits);
    bound = kernel.get();
    AddPluginKernel(form.operator_name(), *bound);
    const auto serve = [&](DispatchKey key, auto functor) {
      RegisterKernel(
          form.operator_name(), key,
          c10::KernelFunction::makeFromBoxedFunctor(std::move(functor)));
    };
    if (op.is_external) {
      return serve(DispatchKey::PrivateUse1,
                   std::make_unique<External>(std::move(kernel), form));
    }
    // On meta tensors the plan serves as the shape function.
    if (op.is_new) serve(DispatchKey::Meta, std::make_unique<Alias>(*bound));
    // Without a tensor to go by, a new operator would reach no device's kernel.
    const bool is_factory =
        op.is_new && std::ranges::none_of(form.arguments(), HoldsTensors);
    serve(is_factory ? DispatchKey::BackendSelect : DispatchKey::PrivateUse1,
          std::move(kernel));
  }

  const Origin origin_;
  std::vector<std::string> refusals_;
  absl::flat_hash_map<std::string, std::vector<std::string>> overloads_;
};

}  // namespace

std::vector<std::string> LoadPlugins(const std::vector<std::string>& files) {
  Loader loader(Origin::kAdded);
  for (const std::string& file : files) loader.Load(file, nullptr);
  return loader.refusals();
}

std::vector<std::string> DeclareBuiltInPlugins(
    const std::string& folder, std::string_view index,
    const std::vector<std::string>& skipped) {
  Loader loader(Origin::kBuiltIn);
  while (!index.empty()) {
    const auto plugin = registry::TakeEntry(index);
    if (!plugin) {
      return {absl::StrCat("the index of the plugins in ", folder,
                           " is damaged. Reinstall cardless")};
    }
    const std::string_view file = plugin->file;
    if (std::ranges::count(skipped, file.substr(0, file.find('/'))) == 0)
      loader.Load(absl::StrCat(folder, "/", file), &*plugin);
  }
  return loader.refusals();
}

std::map<std::string, const registry::Plugin*> ServedForms() {
  std::map<std::string, const registry::Plugin*> forms;
  for (const auto& [name, kernel] : AllPluginKernels())
    forms[name] = kernel->served().plugin;
  return forms;
}

std::string CheckServable(const std::string& name, const char* signature) {
  return c10::toString(UnclaimedSchema(name, signature));
}

}  // namespace cardless::aten
