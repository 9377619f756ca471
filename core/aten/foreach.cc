#include "core/aten/foreach.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include "core/runtime/counters.h"

namespace cardless::aten {
namespace {

using c10::DispatchKey;

// The CPU has no kernel of its own for these, so its entry is PyTorch's loop
// over the tensors. That serves any device, and knows the irregular signatures.
void CallForEach(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  runtime::CountedCall counted(runtime::CountersOf(op.schema().name()));
  op.redispatchBoxed(c10::DispatchKeySet(DispatchKey::CPU), stack);
  counted.Finish();
}

}  // namespace

void RegisterForeachForms(torch::Library& aten,
                          const std::vector<c10::OperatorHandle>& ops) {
  for (const c10::OperatorHandle& op : ops) {
    const c10::OperatorName& name = op.operator_name();
    if (name.name.starts_with("aten::_foreach_") &&
        !op.hasKernelForDispatchKey(DispatchKey::CPU) &&
        op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd)) {
      aten.impl(c10::toString(name).c_str(),
                torch::CppFunction::makeFromBoxedFunction<CallForEach>());
    }
  }
}

}  // namespace cardless::aten
