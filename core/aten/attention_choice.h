#ifndef CARDLESS_CORE_ATEN_ATTENTION_CHOICE_H_
#define CARDLESS_CORE_ATEN_ATTENTION_CHOICE_H_

namespace cardless::aten {

// Sends scaled_dot_product_attention to the plugin of its `_overrideable` op.
// Otherwise PyTorch composes it, with the whole matrix of scores.
void RegisterAttentionChoice();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_ATTENTION_CHOICE_H_
