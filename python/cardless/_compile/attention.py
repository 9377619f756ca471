"""Keeps `scaled_dot_product_attention` on its plugin, where tracing would compose it."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from cardless import _C
from cardless._api.devices import device_type
from cardless._torch import backports, compiler_patches
from cardless._torch.compiler_internals import FunctionalTensor
from cardless._torch.internals import FakeTensor

_COMPOSITE = torch.ops.aten.scaled_dot_product_attention.default
_FUSED = torch.ops.aten._scaled_dot_product_fused_attention_overrideable.default


def _fits(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, gqa: bool) -> bool:
    """An eager call makes the same choice in C++, but never for a tensor that is being traced."""
    is_traced = all(type(x) in (FakeTensor, FunctionalTensor) for x in (query, key, value))
    is_ours = query.device.type == device_type()
    return is_traced and is_ours and _C.fuses_attention(query, key, value, mask, gqa)


def _attend(
    compose: Callable[..., Any],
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
        return compose(*arguments, scale=scale, enable_gqa=enable_gqa)
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        hidden = attn_mask.logical_not()
        attn_mask = torch.zeros_like(hidden, dtype=query.dtype).masked_fill(hidden, -torch.inf)
    return _FUSED(query, key, value, attn_mask, dropout_p, is_causal, scale=scale)[0]


def keep_fused() -> None:
    backports.describe_attention_gradients()
    # Only tracing uses Python's dispatcher, so eager calls are as they were.
    for key, compose in backports.keys_for_tracing(_COMPOSITE).items():
        compiler_patches.ATTENTION.get().py_impl(key)(functools.partial(_attend, compose))
