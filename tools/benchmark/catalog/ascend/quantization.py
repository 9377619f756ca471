"""The operators that quantize values, or restore them."""

from typing import Any

import torch
from torch import Tensor

from catalog.ascend.entry import (
    dynamic_levels,
    even,
    floats,
    forward_only,
    levels,
    one,
    rms_norm,
    swiglu,
    with_options,
)
from catalog.entry import Draw

MX_BLOCK = 32


def steps(d: Draw, count: int) -> Tensor:
    return floats(d, 0.02, 0.04, count)


def packed_nibbles(x: Tensor) -> Tensor:
    narrow = x.char()
    return (narrow[:, ::2] & 15 | narrow[:, 1::2] << 4).view(torch.int32)


def mx_levels(x: Tensor) -> Tensor:
    """The greatest power of two in this float8 is 256, and its greatest value is 448."""
    blocks = x.float().unflatten(1, (-1, MX_BLOCK))
    scale = blocks.abs().amax(2, keepdim=True).log2().floor().exp2() / 256
    return torch.clamp(blocks / scale, -448, 448).to(torch.float8_e4m3fn).flatten(1)


def new_rows(d: Draw) -> list[Tensor]:
    batch, heads, tokens, width = d.size(2, 8), d.size(2, 8), d.size(2, 60), d.size(16, 128)
    cache = d.integers(99, batch, heads, 4 * tokens, width).char()
    updates = d.normal(batch, heads, tokens, width)
    return [cache, d.integers(3 * tokens, batch).int(), updates, steps(d, width)]


def quant_scatter(cache: Tensor, starts: Tensor, updates: Tensor, scale: Tensor) -> Tensor:
    for sample, start, rows in zip(cache, starts.tolist(), levels(updates / scale), strict=True):
        sample[:, start : start + rows.shape[1]] = rows
    return cache


def calibration(d: Draw) -> list[Any]:
    x = d.normal(d.size(99, 200_000)).detach().float()
    totals = x.histc(64).cumsum(0).int()
    return [x, x.min().view(1), x.max().view(1), totals, 1, 1, 0.5, 1.5, 0.25, False]


def best_step(x: Tensor, low: Tensor, high: Tensor, *_: Any) -> Tensor:
    reach = (low + (high - low) * 63 / 64).maximum(-low)
    tried = reach * torch.arange(0.5, 1.5, 0.25)[:, None] / 127
    errors = ((x / tried).round().clamp(-128, 127) * tried - x).square().sum(1)
    return tried[errors.argmin()]


OPERATORS = [
    forward_only(
        "npu_quantize",
        lambda d: [d.normal(), steps(d, d.columns), None, torch.qint8],
        lambda x, scale, *_: levels(x / scale),
    ),
    forward_only(
        "npu_anti_quant",
        lambda d: [d.integers(99).char(), steps(d, d.columns)],
        lambda x, scale: (x * scale).half(),
    ),
    forward_only("npu_dynamic_quant", one, dynamic_levels),
    forward_only(
        "npu_dynamic_mx_quant",
        lambda d: [d.normal(d.rows, d.size(64, 1000, multiple=64))],
        mx_levels,
        with_options("npu_dynamic_mx_quant", dst_type=torch.float8_e4m3fn),
    ),
    forward_only(
        "npu_swiglu_quant",
        even,
        lambda x: dynamic_levels(swiglu(x))[0],
        with_options("npu_swiglu_quant", activate_left=True, quant_mode=1),
    ),
    forward_only(
        "npu_add_rms_norm_quant",
        lambda d: [d.normal(), d.normal(), d.normal(d.columns), steps(d, d.columns), None],
        lambda x, y, gamma, scale, _: levels(rms_norm(x + y, gamma) / scale),
    ),
    forward_only(
        "npu_convert_weight_to_int4pack",
        lambda d: [d.integers(16, d.rows, d.size(16, 1000, multiple=8)).int() - 8],
        packed_nibbles,
    ),
    forward_only(
        "npu_trans_quant_param",
        lambda d: [steps(d, d.size(16, 100_000))],
        lambda scale: (scale.view(torch.int32) & -(1 << 13)).long() | 1 << 46,
    ),
    forward_only("npu_quant_scatter_", new_rows, quant_scatter),
    forward_only("npu_ifmr", calibration, best_step),
]
