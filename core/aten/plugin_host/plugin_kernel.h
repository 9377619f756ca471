#ifndef CARDLESS_CORE_ATEN_PLUGIN_HOST_PLUGIN_KERNEL_H_
#define CARDLESS_CORE_ATEN_PLUGIN_HOST_PLUGIN_KERNEL_H_

#include <ATen/core/boxing/OperatorKernel.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>
#include <c10/core/DispatchKeySet.h>

#include <atomic>
#include <forward_list>

#include "absl/container/inlined_vector.h"
#include "core/aten/plugin_host/call.h"
#include "core/aten/plugin_host/traits.h"
#include "core/registry/registry.h"
#include "core/runtime/counters.h"

namespace c10 {
class OperatorHandle;
}  // namespace c10

namespace cardless::aten {

registry::Registry& Plugins();

// The one kernel that the dispatcher calls for every plugin. `schema` is that
// of the served overload, or of its in-place or `out=` form.
class PluginKernel final : public c10::OperatorKernel {
 public:
  PluginKernel(const registry::Operator& served,
               const c10::FunctionSchema& schema, const Traits& traits);

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet,
                  torch::jit::Stack* stack);

  // Runs the plan alone, with no rule and no fallback. It may throw Declined.
  void Plan(const c10::FunctionSchema& schema, torch::jit::Stack& stack,
            c10::Device device);

  const registry::Operator& served() const { return *served_; }
  const Form& form() const { return *form_; }
  void Serve(const registry::Operator& served,
             const c10::FunctionSchema& schema, const Traits& traits);

 private:
  // What the schema says of an argument that the plan gets.
  struct Parameter {
    bool is_dtype;
    bool needs_tensor;
  };

  // Gives the plugin the arguments, checks its results, and queues its
  // launches.
  void RunPlugin(const c10::FunctionSchema& schema, const Form& form,
                 c10::ArrayRef<c10::IValue> arguments,
                 CardlessCall& call) const;

  std::atomic<const registry::Operator*> served_;
  std::atomic<const Form*> form_;
  // The Form of every plugin so far is kept, since queued launches point to its
  // name.
  std::forward_list<Form> forms_;
  runtime::OpCounters& counters_;
  const bool is_convolution_;
  absl::InlinedVector<Parameter, 12> parameters_;
};

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_PLUGIN_HOST_PLUGIN_KERNEL_H_
