#include "core/aten/plugin_host/rehearsal.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "core/aten/device/arguments.h"
#include "core/aten/plugin_host/call.h"
#include "core/aten/plugin_host/kernel_table.h"
#include "core/aten/plugin_host/plugin_kernel.h"

namespace cardless::aten {
namespace {

struct Effects {
  std::vector<at::Tensor> written;
  bool draws = false;
};

thread_local Effects* effects = nullptr;

// A scalar on the host stays there, since a plan may read its value.
at::Tensor OnMeta(const at::Tensor& tensor) {
  if (tensor.is_cpu() && tensor.dim() == 0) return tensor;
  return at::Tensor(at::detail::empty_strided_meta(
      tensor.sizes(), tensor.strides(), tensor.scalar_type()));
}

}  // namespace

std::optional<Rehearsal> Rehearse(const c10::FunctionSchema& schema,
                                  c10::ArrayRef<c10::IValue> arguments) {
  std::vector<c10::IValue> on_meta;
  for (const c10::IValue& argument : arguments)
    on_meta.push_back(MapTensors(argument, OnMeta));

  Effects seen;
  const absl::Cleanup restore = [outer = std::exchange(effects, &seen)] {
    effects = outer;
  };
  // A Python dispatch mode must not see the operators that the plan calls.
  const c10::impl::ExcludeDispatchKeyGuard no_modes(c10::python_ks);
  Rehearsal rehearsal = {.results = on_meta};
  try {
    FindPluginKernel(schema.operator_name())
        ->Plan(schema, rehearsal.results, c10::kMeta);
  } catch (const Declined&) {
    return std::nullopt;
  }

  rehearsal.draws = seen.draws;
  for (size_t i = 0; i < on_meta.size(); ++i) {
    bool is_written = false;
    MapTensors(on_meta[i], [&](const at::Tensor& tensor) {
      for (const at::Tensor& written : seen.written)
        is_written |= written.is_alias_of(tensor);
      return tensor;
    });
    if (is_written) rehearsal.written_arguments.push_back(i);
  }
  return rehearsal;
}

bool IsRehearsing() { return effects != nullptr; }

void RehearseWrite(const at::Tensor& tensor) {
  if (effects != nullptr) effects->written.push_back(tensor);
}

void RehearseDraw() {
  if (effects != nullptr) effects->draws = true;
}

}  // namespace cardless::aten
