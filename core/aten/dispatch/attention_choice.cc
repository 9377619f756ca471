#include "core/aten/dispatch/attention_choice.h"

#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <torch/library.h>

#include <cstdint>
#include <optional>

#include "core/aten/compat.h"
#include "core/aten/device/library.h"
#include "core/aten/device/operand.h"

namespace cardless::aten {
namespace {

// Whether these are [batch, heads, sequence, features] that fit each other with
// no broadcasting. PyTorch's composite takes the rest, and reports what is
// wrong.
bool AreHeads(const at::Tensor& query, const at::Tensor& key,
              const at::Tensor& value, bool enable_gqa) {
  for (const at::Tensor* tensor : {&query, &key, &value}) {
    if (tensor->is_nested() || tensor->dim() != 4 || tensor->sym_numel() == 0 ||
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
  // vmap has no rule for the overrideable op, and PyTorch's composite cannot
  // save its results under a tracer. cardless/_compile calls the op itself.
  const bool is_wrapped =
      (query.key_set() | key.key_set() | value.key_set())
          .has_any(c10::functorch_transforms_ks | c10::python_ks);
  return static_cast<int64_t>(
      !is_wrapped && FusesAttention(query, key, value, mask, enable_gqa)
          ? at::SDPBackend::overrideable
          : at::SDPBackend::math);
}

}  // namespace

bool FusesAttention(const at::Tensor& query, const at::Tensor& key,
                    const at::Tensor& value,
                    const std::optional<at::Tensor>& mask, bool enable_gqa) {
  // The plugin stands for each of the fused kernels that sdpa_kernel() can
  // name.
  const at::Context& context = at::globalContext();
  const bool may_fuse = compat::IsOverrideableAttentionChosen() ||
                        context.userEnabledFlashSDP() ||
                        context.userEnabledMemEfficientSDP() ||
                        context.userEnabledCuDNNSDP();
  const at::ScalarType dtype = query.scalar_type();
  const bool mask_fits =
      !mask || !mask->defined() ||
      (mask->dim() <= 4 &&
       (mask->scalar_type() == at::kBool || mask->scalar_type() == at::kFloat ||
        mask->scalar_type() == dtype));
  return may_fuse && mask_fits && query.is_floating_point() && ToDtype(dtype) &&
         key.scalar_type() == dtype && value.scalar_type() == dtype &&
         AreHeads(query, key, value, enable_gqa);
}

void RegisterAttentionChoice() {
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(Choose);
  NewLibrary("aten").impl("_fused_sdp_choice", TORCH_FN(Choose));
}

}  // namespace cardless::aten
