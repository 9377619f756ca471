#ifndef CARDLESS_CORE_ATEN_DISPATCH_ATTENTION_CHOICE_H_
#define CARDLESS_CORE_ATEN_DISPATCH_ATTENTION_CHOICE_H_

#include <ATen/core/Tensor.h>

#include <optional>

namespace cardless::aten {

// Whether the plugin serves this call of scaled_dot_product_attention. The
// sizes may be symbolic.
bool FusesAttention(const at::Tensor& query, const at::Tensor& key,
                    const at::Tensor& value,
                    const std::optional<at::Tensor>& mask, bool enable_gqa);

// Sends scaled_dot_product_attention to the plugin of its `_overrideable` op.
// Otherwise PyTorch composes it, with the whole matrix of scores.
void RegisterAttentionChoice();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DISPATCH_ATTENTION_CHOICE_H_
