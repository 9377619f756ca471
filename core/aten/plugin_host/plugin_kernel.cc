#include "core/aten/plugin_host/plugin_kernel.h"

#include <ATen/TracerMode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>

#include "absl/base/no_destructor.h"
#include "core/aten/device/arguments.h"
#include "core/aten/device/backward_thread.h"
#include "core/aten/device/device.h"
#include "core/aten/device/errors.h"
#include "core/aten/fallback/complex.h"
#include "core/aten/fallback/fallback.h"
#include "core/aten/plugin_host/host_services.h"
#include "core/aten/plugin_host/plan_cache.h"
#include "core/aten/rules/rules.h"
#include "core/launch/isa.h"

namespace cardless::aten {
namespace {

bool Fits(const c10::IValue& result, const c10::Type& type) {
  switch (type.kind()) {
    case c10::TypeKind::OptionalType:
    case c10::TypeKind::TensorType:
      return result.isTensor();
    case c10::TypeKind::ListType:
      return result.isList();
    default:
      return result.isScalar();
  }
}

const CardlessOp& CodeOf(const registry::Operator& served) {
  const CardlessOp* op = served.op;
  return *(op != nullptr ? op : Check(Plugins().Open(served)));
}

// torch.jit.trace does not record `convolution`, but the `_convolution` that
// PyTorch's own kernel for it calls.
void ConvolveTraceably(torch::jit::Stack& stack) {
  torch::jit::push(stack, /*benchmark=*/false, /*deterministic=*/false,
                   /*cudnn_enabled=*/true, /*allow_tf32=*/true);
  c10::Dispatcher::singleton()
      .findSchemaOrThrow("aten::_convolution", "")
      .callBoxed(stack);
}

}  // namespace

registry::Registry& Plugins() {
  static absl::NoDestructor<registry::Registry> plugins(HostServices());
  return *plugins;
}

PluginKernel::PluginKernel(const registry::Operator& served,
                           const c10::FunctionSchema& schema,
                           const Traits& traits)
    : counters_(runtime::CountersOf(schema.name())),
      is_convolution_(schema.operator_name() ==
                      c10::OperatorName("aten::convolution", "")) {
  for (const c10::Argument& argument : InputsOf(schema)) {
    const c10::Type& type = *argument.real_type();
    parameters_.push_back(
        {.is_dtype = c10::ScalarTypeType::get()->isSubtypeOf(type),
         .needs_tensor = type.kind() == c10::TypeKind::TensorType});
  }
  Serve(served, schema, traits);
}

void PluginKernel::Serve(const registry::Operator& served,
                         const c10::FunctionSchema& schema,
                         const Traits& traits) {
  Form& form = forms_.emplace_front(Form{
      .name = schema.name(), .destinations = traits.aliases, .traits = traits});
  form.destinations.resize(schema.returns().size());
  for (size_t i = 0; i < schema.returns().size(); ++i) {
    if (const auto argument = DestinationOf(schema, i)) {
      form.destinations[i] = {.argument = *argument,
                              .is_out = schema.arguments()[*argument].is_out()};
    }
  }
  form.gives_only_a_bool =
      schema.returns().size() == 1 &&
      schema.returns()[0].type()->kind() == c10::TypeKind::BoolType;
  form.is_built_in = served.plugin->origin == registry::Origin::kBuiltIn;
  form_ = &form;
  served_ = &served;
}

void PluginKernel::operator()(const c10::OperatorHandle& op,
                              c10::DispatchKeySet, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const ArgumentSet on_host = form().traits.host_arguments;
  if (is_convolution_ && at::tracer::impl::is_dispatch_enabled())
    return ConvolveTraceably(*stack);
  if (on_host != 0 && PutOnHost(op, stack)) return;
  WatchSavedTensorHooks();
  UnderRules(schema, *stack, [&] {
    try {
      const auto arguments =
          torch::jit::last(*stack, schema.arguments().size());
      Plan(schema, *stack, CommonDevice(schema, arguments, on_host));
    } catch (const Declined& declined) {
      if (!RunOnParts(schema, *stack))
        FallBack(op, stack, declined.reason, c10::DispatchKey::CPU, on_host);
    }
  });
}

void PluginKernel::Plan(const c10::FunctionSchema& schema,
                        torch::jit::Stack& stack, c10::Device device) {
  const Form& form = *form_;
  const auto arguments = torch::jit::last(stack, schema.arguments().size());
  std::optional<c10::DeviceGuard> guard;
  if (!device.is_meta()) {
    [[maybe_unused]] static const bool kIsaIsSet = [] {
      const CardlessFeatures isa = Runtime().settings().isa;
      Plugins().SetIsa(isa, launch::CapOf(isa).plugin_level);
      return true;
    }();
    if (device.index() != CurrentDevice()) guard.emplace(device);
  }

  runtime::CountedCall counted(counters_);
  const auto finish = [&](Results& results, bool ran_generated_code) {
    counted.Ran(ran_generated_code);
    if (!device.is_meta()) counted.Finish();
    torch::jit::drop(stack, arguments.size());
    for (c10::IValue& result : results) stack.push_back(std::move(result));
  };

  CallKey key;
  // The sanitizer watches the storages that a plan gives to TensorIterator.
  if (form.is_built_in && !device.is_meta() && Runtime().sanitizer() == nullptr)
    key.Describe(&form, arguments, device);
  const PlanLookup known = FindPlan(key);
  if (known.plan != nullptr) {
    Results results = known.plan->Replay(key);
    return finish(results, known.plan->runs_generated_code());
  }

  CardlessCall call(schema, form, arguments, device);
  if (known.is_wanted) call.log.emplace();
  RunPlugin(schema, form, arguments, call);
  if (call.log) {
    // A plan that has resized an `out=` tensor has changed the key.
    CallKey after;
    after.Describe(&form, arguments, device);
    call.log->is_replayable &= std::ranges::equal(key.words(), after.words());
    RememberPlan(key,
                 CachedPlan::From(key, std::move(*call.log), call.results));
  }
  finish(call.results, call.ran_generated_code);
}

void PluginKernel::RunPlugin(const c10::FunctionSchema& schema,
                             const Form& form,
                             c10::ArrayRef<c10::IValue> arguments,
                             CardlessCall& call) const {
  const auto refuse_none = [&](size_t i) {
    TORCH_CHECK(false, form.name, ": expected a tensor for `",
                schema.arguments()[i].name(), "`, but got None");
  };
  for (const auto& destination : form.destinations) {
    // An `out=` tensor is not passed to the plan, but it too may have a dtype
    // that the plugin does not take.
    if (destination && destination->is_out &&
        call.Box(arguments[destination->argument]).tag == kCardlessNone)
      refuse_none(destination->argument);
  }
  const CardlessOp& op = CodeOf(served());
  absl::InlinedVector<CardlessValue, 12> boxed;
  for (const size_t i : form.traits.argument_order) {
    const size_t place = boxed.size();
    boxed.push_back(call.Box(arguments[i], parameters_[i].is_dtype));
    // PyTorch lets None through as an undefined tensor.
    if (parameters_[i].needs_tensor && boxed[place].tag == kCardlessNone &&
        (place >= 32 || (op.undefined_tensors >> place & 1) == 0))
      refuse_none(i);
  }
  op.plan(&call, boxed.data());
  if (call.error) std::rethrow_exception(call.error);
  TORCH_CHECK(call.results.size() == form.destinations.size(), form.name,
              ": the plugin gave no results");
  for (size_t i = 0; i < call.results.size(); ++i) {
    TORCH_CHECK(Fits(call.results[i], *schema.returns()[i].type()), form.name,
                ": the plugin's result ", i, " is a ",
                call.results[i].tagKind(), ", which does not fit the schema \"",
                schema, "\"");
  }
  call.Commit();
}

}  // namespace cardless::aten
