"""Keeps `scaled_dot_product_attention` on its plugin, where tracing would compose it."""

from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch._subclasses.functional_tensor import FunctionalTensor

from cardless._api.devices import device_type

_COMPOSITE = torch.ops.aten.scaled_dot_product_attention.default
_FUSED = torch.ops.aten._scaled_dot_product_fused_attention_overrideable.default
_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def _fits(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, gqa: bool) -> bool:
    """The choice of core/aten/attention_choice.cc, which takes no tensor that is being traced."""
    switches = ("overrideable", "flash", "mem_efficient", "cudnn")
    return (
        any(getattr(torch._C, f"_get_{name}_sdp_enabled")() for name in switches)
        and query.device.type == device_type()
        and query.dtype in _DTYPES
        and all(
            type(x) is FunctionalTensor
            and x.dim() == 4
            and x.numel() > 0
            and x.dtype == query.dtype
            for x in (query, key, value)
        )
        and (query.size(0), query.size(3)) == (key.size(0), key.size(3))
        and key.shape[:3] == value.shape[:3]
        and (query.size(1) % key.size(1) == 0 if gqa else query.size(1) == key.size(1))
        and (
            mask is None
            or (2 <= mask.dim() <= 4 and mask.dtype in (torch.bool, torch.float32, query.dtype))
        )
    )


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if not _fits(query, key, value, attn_mask, enable_gqa):
        arguments = query, key, value, attn_mask, dropout_p, is_causal
        return _COMPOSITE.decompose(*arguments, scale=scale, enable_gqa=enable_gqa)
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        hidden = attn_mask.logical_not()
        attn_mask = torch.zeros_like(hidden, dtype=query.dtype).masked_fill(hidden, -torch.inf)
    return _FUSED(query, key, value, attn_mask, dropout_p, is_causal, scale=scale)[0]


def keep_fused() -> None:
    # Only tracing uses Python's dispatcher, so eager calls are as they were.
    _COMPOSITE.py_impl(DispatchKey.AutogradPrivateUse1)(_attend)
