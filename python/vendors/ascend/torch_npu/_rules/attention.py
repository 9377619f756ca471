"""Rules about PyTorch's `scaled_dot_product_attention`, which the vendor replaces with its own."""

import torch

from cardless._checks.call_facts import CallFacts, plain
from cardless._checks.judge import Breach, Rule, difference
from torch_npu.npu import npu_config

_SOURCE = "op-plugin: ScaledDotProductAttentionKernelNpuOpApi.cpp"
_FUSED_DTYPES = (torch.float16, torch.bfloat16, torch.float32)
_FUSED_CHIPS = ("A2", "950")


def _mask_dtype(call: CallFacts) -> Breach | None:
    mask, query = call["attn_mask"], call["query"]
    if mask is None or mask.dtype in (torch.bool, query.dtype):
        return None
    return Breach(
        f"`attn_mask` is {plain(mask.dtype)}, and `query` {plain(query.dtype)}.",
        "Expected attn_mask dtype to be bool or to match query dtype, but got attn_mask.dtype: "
        f"{plain(mask.dtype)} and query.dtype: {plain(query.dtype)} instead.",
    )


def _is_fused(call: CallFacts) -> bool:
    """Returns whether the card hands the call to `npu_fusion_attention`, or else composes it."""
    query, key, _ = operands = call["query"], call["key"], call["value"]
    mask = call["attn_mask"]
    if query.dtype not in _FUSED_DTYPES or (mask is not None and mask.dtype != torch.bool):
        return False
    if any(tensor.ndim != 4 or not tensor.numel for tensor in operands):
        return False
    head_sizes = [tensor.shape[3] for tensor in operands]
    if query.dtype == torch.float32 and any(size % 4 for size in head_sizes):
        return False
    if npu_config.are_compatible_impl_enabled() and max(head_sizes) > 256:
        return False
    heads: int = query.shape[1]
    return bool(heads <= 2048 and head_sizes[0] <= 512 and heads % key.shape[1] == 0)


def _groups_heads(call: CallFacts) -> bool:
    if call["enable_gqa"] or not _is_fused(call):
        return False
    return bool(call["key"].shape[1] < call["query"].shape[1])


def _beyond_fused_kernel(call: CallFacts) -> Breach | None:
    query, key, value, mask = call["query"], call["key"], call["value"], call["attn_mask"]
    if value.shape[3] > key.shape[3]:
        return Breach(
            f"The head size of `value` is {value.shape[3]}, and that of `key` {key.shape[3]}.",
            f"only support kD >= vD, but got kD={key.shape[3]} vD={value.shape[3]}",
            "ERR00100",
        )
    if key.shape[0] != query.shape[0]:
        return Breach(
            f"`key` has {key.shape[0]} samples, and `query` {query.shape[0]}.",
            "query or key shape is invalid",
            "ERR00100",
        )
    if mask is not None and mask.ndim == 1:
        return Breach(
            "`attn_mask` has one dimension.",
            "atten mask dim should be 2 or 4, but got 1",
            "ERR00100",
        )
    if call["dropout_p"] == 1:
        return Breach(
            "`dropout_p` is 1.", "The keep_prob value must be in range of (0, 1]", "ERR01001"
        )
    return None


def _refused_by_fused_kernel(call: CallFacts) -> Breach | None:
    breach = _beyond_fused_kernel(call) if _is_fused(call) else None
    # With `use_compatible_impl`, a program can ask for the composed form.
    if breach and npu_config.are_compatible_impl_enabled() and not call.allows_flash_attention:
        return None
    return breach


RULES = [
    Rule(
        name="attention-mask-dtype",
        severity="error",
        ops="scaled_dot_product_attention",
        when=_mask_dtype,
        code="ERR01007",
        cause="The card takes a mask of bool, or of the query's dtype.",
        fix="Pass a bool mask, with which the card also uses its fused kernel.",
        source=_SOURCE,
    ),
    Rule(
        name="attention-mask-and-causal",
        severity="error",
        ops="scaled_dot_product_attention",
        when=lambda call: call["is_causal"] and call["attn_mask"] is not None,
        phrase="The attn_mask should be none when is_causal is true",
        code="ERR01001",
        cause="The card does not combine a mask with `is_causal`.",
        fix="Merge the causal triangle into the mask, and pass `is_causal=False`.",
        source=_SOURCE,
    ),
    Rule(
        name="attention-fused-kernel",
        severity="error",
        ops="scaled_dot_product_attention",
        chips=_FUSED_CHIPS,
        when=_refused_by_fused_kernel,
        cause="The card chooses its fused kernel. That takes no `value` wider than `key`, no "
        "`key` that is broadcast over the batch, no `attn_mask` of one dimension and no "
        "`dropout_p` of 1.",
        fix="Pad or expand the operands, or pass an additive `attn_mask` of the query's dtype, "
        "with which the card composes the op.",
        source=f"{_SOURCE}; ops-transformer: attention/flash_attention_score/op_host",
    ),
    difference(
        name="attention-grouped-heads",
        ops="scaled_dot_product_attention",
        chips=_FUSED_CHIPS,
        when=_groups_heads,
        instead={"enable_gqa": True},
        cause="The card's fused kernel takes a `key` with fewer heads than `query`, whatever "
        "`enable_gqa` says.",
        fix="Pass `enable_gqa=True`, which other devices and the card's composed form need.",
        source=_SOURCE,
    ),
]
