#include "core/aten/attention_choice.h"

#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <torch/library.h>

#include <cstdint>
#include <optional>

#include "core/aten/operand.h"
#include "core/aten/registration.h"

namespace cardless::aten {
namespace {

// Whether these are [batch, heads, sequence, features] that fit each other with
// no broadcasting. PyTorch's composite takes the rest, and reports what is
// wrong.
bool AreHeads(const at::Tensor& query, const at::Tensor& key,
              const at::Tensor& value, bool enable_gqa) {
  for (const at::Tensor* tensor : {&query, &key, &value}) {
    // vmap has no rule for the overrideable op, and tracing cannot save its
    // results.
    if (tensor->key_set().has_any(c10::functorch_transforms_ks |
                                  c10::python_ks) ||
        tensor->is_nested() || tensor->dim() != 4 || tensor->sym_numel() == 0 ||
        tensor->sym_size(0) != query.sym_size(0)) {
      return false;
    }
  }
  return query.sym_size(3) == key.sym_size(3) &&
         key.sym_size(2) == value.sym_size(2) &&
         key.sym_size(1) == value.sym_size(1) &&
         (enable_gqa ? query.sym_size(1) % key.sym_size(1) == 0
                     : query.sym_size(1) == key.sym_size(1));
}

int64_t Choose(const at::Tensor& query, const at::Tensor& key,
               const at::Tensor& value, const std::optional<at::Tensor>& mask,
               double /*dropout_p*/, bool /*is_causal*/,
               std::optional<double> /*scale*/, bool enable_gqa) {
  // The plugin stands for each of the fused kernels that sdpa_kernel() can
  // name.
  const at::Context& context = at::globalContext();
  const bool may_fuse =
      context.userEnabledOverrideableSDP() || context.userEnabledFlashSDP() ||
      context.userEnabledMemEfficientSDP() || context.userEnabledCuDNNSDP();
  const bool fits = query.is_floating_point() && ToDtype(query.scalar_type()) &&
                    AreHeads(query, key, value, enable_gqa) &&
                    (!mask || mask->dim() <= 4);
  return static_cast<int64_t>(may_fuse && fits ? at::SDPBackend::overrideable
                                               : at::SDPBackend::math);
}

}  // namespace

void RegisterAttentionChoice() {
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(Choose);
  NewLibrary("aten").impl("_fused_sdp_choice", TORCH_FN(Choose));
}

}  // namespace cardless::aten
