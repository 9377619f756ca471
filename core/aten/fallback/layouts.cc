#include "core/aten/fallback/layouts.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include "core/aten/device/arguments.h"
#include "core/aten/device/library.h"
#include "core/aten/fallback/fallback.h"
#include "core/runtime/before_start.h"

namespace cardless::aten {
namespace {

using c10::DispatchKey;

// These operators and the views only handle a tensor's parts, or call other ops
// on them. So their CPU kernels work for any device.
constexpr std::string_view kStructuralOps[] = {
    "aten::_coalesced_",
    "aten::_dimI",
    "aten::_dimV",
    "aten::_empty_affine_quantized",
    "aten::_empty_per_channel_affine_quantized",
    "aten::_nested_tensor_size",
    "aten::_nested_tensor_storage_offsets",
    "aten::_nested_tensor_strides",
    "aten::_nnz",
    "aten::_sparse_coo_tensor_with_dims",
    "aten::_sparse_coo_tensor_with_dims_and_tensors",
    "aten::_to_copy",
    "aten::clone",
    "aten::copy_",
    "aten::copy_sparse_to_sparse_",
    "aten::dense_dim",
    "aten::empty",
    "aten::empty_like",
    "aten::empty_quantized",
    "aten::is_coalesced",
    "aten::q_per_channel_axis",
    "aten::q_per_channel_scales",
    "aten::q_per_channel_zero_points",
    "aten::q_scale",
    "aten::q_zero_point",
    "aten::qscheme",
    "aten::resize_",
    "aten::resize_as_sparse_",
    "aten::sparse_dim",
    "aten::sparse_resize_",
    "aten::sparse_resize_and_clear_"};

bool IsStructural(const c10::FunctionSchema& schema) {
  return std::ranges::count(kStructuralOps, schema.name()) > 0 ||
         MakesView(schema);
}

template <DispatchKey kLender>
void Borrow(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  op.redispatchBoxed(c10::DispatchKeySet(kLender), stack);
}

template <DispatchKey kOnCpu>
void FallBackTo(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  FallBack(op, stack, "plugins take only plain dense tensors", kOnCpu);
}

template <DispatchKey kOnCpu>
void Register(DispatchKey key, const std::vector<c10::OperatorHandle>& ops) {
  using c10::KernelFunction;
  for (const c10::OperatorHandle& op : ops) {
    if (!op.hasKernelForDispatchKey(kOnCpu)) continue;
    if (IsStructural(op.schema())) {
      RegisterKernel(op.operator_name(), key,
                     KernelFunction::makeFromBoxedFunction<Borrow<kOnCpu>>());
    } else if (op.hasComputedKernelForDispatchKey(key)) {
      // The computed kernel is the composite for dense tensors, which the
      // dispatcher would prefer to a fallback.
      RegisterKernel(
          op.operator_name(), key,
          KernelFunction::makeFromBoxedFunction<FallBackTo<kOnCpu>>());
    }
  }
  // The dispatcher visits every operator for a fallback. This one can wait,
  // since no tensor of the layout exists before the device has started.
  runtime::BeforeStart([key] {
    if (c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(key))
      return;
    NewLibrary("_", key).fallback(
        torch::CppFunction::makeFromBoxedFunction<FallBackTo<kOnCpu>>());
  });
}

}  // namespace

void RegisterLayouts(const std::vector<c10::OperatorHandle>& ops) {
  Register<DispatchKey::SparseCPU>(DispatchKey::SparsePrivateUse1, ops);
  Register<DispatchKey::SparseCsrCPU>(DispatchKey::SparseCsrPrivateUse1, ops);
  Register<DispatchKey::NestedTensorCPU>(DispatchKey::NestedTensorPrivateUse1,
                                         ops);
  Register<DispatchKey::QuantizedCPU>(DispatchKey::QuantizedPrivateUse1, ops);
  NewLibrary("aten", DispatchKey::QuantizedPrivateUse1)
      .impl("_copy_from", torch::CppFunction::makeFromBoxedFunction<
                              Borrow<DispatchKey::PrivateUse1>>());
}

}  // namespace cardless::aten
