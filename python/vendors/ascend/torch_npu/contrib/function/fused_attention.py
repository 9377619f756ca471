"""BERT's self-attention, on [batch * length, width]. The kernels are [in, out].

The mask is added to the scores. By default `keep_prob` is 0, which drops everything.
"""

from torch import Tensor
from torch.nn import functional

from torch_npu.contrib._deprecation import warn_deprecated

_HEAD_SIZE = 64


def npu_fused_attention(
    hidden_states: Tensor,
    attention_mask: Tensor,
    query_kernel: Tensor,
    key_kernel: Tensor,
    value_kernel: Tensor,
    query_bias: Tensor,
    key_bias: Tensor,
    value_bias: Tensor,
    scale: float = 1,
    keep_prob: float = 0,
) -> Tensor:
    states, mask = list(hidden_states.shape), list(attention_mask.shape)
    if len(states) != 2 or states[0] % 32 or states[1] not in (768, 1024):
        raise RuntimeError(f"`hidden_states` has the shape {states}, but needs [32 n, 768 or 1024]")
    if len(mask) != 4 or mask[1] != 1 or mask[2] != mask[3]:
        raise RuntimeError(f"`attention_mask` has the shape {mask}, but needs [batch, 1, n, n]")

    def heads(kernel: Tensor, bias: Tensor) -> Tensor:
        projected = bias.addmm(hidden_states, kernel)
        return projected.view(mask[0], mask[2], -1, _HEAD_SIZE).transpose(1, 2)

    attended = functional.scaled_dot_product_attention(
        heads(query_kernel, query_bias),
        heads(key_kernel, key_bias),
        heads(value_kernel, value_bias),
        attention_mask.detach(),
        dropout_p=1 - keep_prob,
        scale=scale,
    )
    return attended.transpose(1, 2).reshape(states)


def npu_fused_attention_with_layernorm(
    hidden_states: Tensor,
    attention_mask: Tensor,
    query_kernel: Tensor,
    key_kernel: Tensor,
    value_kernel: Tensor,
    query_bias: Tensor,
    key_bias: Tensor,
    value_bias: Tensor,
    gamma: Tensor,
    beta: Tensor,
    scale: float = 1,
    keep_prob: float = 0,
) -> tuple[Tensor, Tensor]:
    """Applies layer norm before the attention, and also returns the normalised input."""
    warn_deprecated("npu_fused_attention_with_layernorm", "npu_fusion_attention and LayerNorm")
    normal = functional.layer_norm(hidden_states, gamma.shape, gamma, beta)
    weights = query_kernel, key_kernel, value_kernel, query_bias, key_bias, value_bias
    return npu_fused_attention(normal, attention_mask, *weights, scale, keep_prob), normal
