"""The quantizers that scale blocks or are fused with another step, and fused quantized matmuls."""

from typing import Any

import torch
from torch import Tensor

from catalog.ascend.entry import (
    dynamic_levels,
    floats,
    forward_only,
    levels,
    npu,
    rms_norm,
    swiglu,
    with_options,
)
from catalog.ascend.quantization import MX_BLOCK, mx_levels, steps
from catalog.entry import Draw

BLOCK = 128
GROUPS = 4


def int8s(d: Draw, *shape: int) -> Tensor:
    return (d.integers(255, *shape) - 127).char()


def blocks(d: Draw) -> Tensor:
    return d.normal(d.rows, d.size(BLOCK, 1000, multiple=BLOCK))


def block_levels(x: Tensor) -> tuple[Tensor, Tensor]:
    y, scale = dynamic_levels(x.unflatten(1, (-1, BLOCK)))
    return y.flatten(1), scale


def mx_codes(d: Draw) -> list[Tensor]:
    x = blocks(d)
    exponents = d.integers(4, d.rows, x.shape[1] // (2 * MX_BLOCK), 2) + 125
    return [x.to(torch.float8_e4m3fn), exponents.byte()]


def mx_values(x: Tensor, exponents: Tensor) -> Tensor:
    scale = (exponents.flatten(1).float() - 127).exp2()
    return (x.float() * scale.repeat_interleave(MX_BLOCK, 1)).bfloat16()


def with_gamma(d: Draw) -> list[Tensor]:
    x = blocks(d)
    return [x, d.uniform(0.5, 1.5, x.shape[1])]


def rotated_levels(x: Tensor, rotation: Tensor) -> tuple[Tensor, Tensor]:
    return dynamic_levels((x.unflatten(1, (-1, len(rotation))) @ rotation).flatten(1))


def batches(d: Draw) -> list[Tensor]:
    rows, depth, width = d.size(4, 200), d.size(32, 500, 32), d.size(16, 500, 16)
    x1, x2 = int8s(d, GROUPS, rows, depth), int8s(d, GROUPS, depth, width)
    return [x1, x2, floats(d, 0.02, 0.04, GROUPS, rows), steps(d, width).bfloat16()]


def summed_products(x1: Tensor, x2: Tensor, token: Tensor, scale: Tensor) -> Tensor:
    return (x1.float() @ x2.float() * token[..., None] * scale).sum(0).bfloat16()


def weight_gradients(d: Draw) -> list[Tensor]:
    rows, depth, width = d.size(4, 200), d.size(16, 500), d.size(16, 500)
    x, grad = d.normal(GROUPS * rows, depth), d.normal(GROUPS * rows, width)
    return [floats(d, -1, 1, GROUPS, depth, width), x, grad, torch.arange(1, GROUPS + 1) * rows]


def added_products(total: Tensor, x: Tensor, grad: Tensor, ends: Tensor) -> Tensor:
    parts = zip(x.tensor_split(ends[:-1]), grad.tensor_split(ends[:-1]), strict=True)
    return total.add_(torch.stack([a.float().T @ b.float() for a, b in parts]))


def routed_rows(d: Draw) -> list[Any]:
    tokens, depth, width = d.size(4, 200), d.size(64, 500, 64), d.size(16, 500, 16)
    rows = GROUPS * tokens
    operands = int8s(d, rows, depth), int8s(d, GROUPS, depth, width), torch.full([GROUPS], tokens)
    factors = floats(d, 0.02, 0.04, GROUPS, width), steps(d, rows), floats(d, 0, 1, rows)
    return [*operands, *factors, d.permutation(rows) % tokens, tokens]


def finalize_routing(x: Tensor, weight: Tensor, counts: Tensor, *others: Any) -> Any:
    names = "scale", "pertoken_scale", "logit", "row_index", "output_bs"
    options = dict(zip(names, others, strict=True))
    return npu.npu_grouped_matmul_finalize_routing(x, weight, counts, **options)


def routed_sums(x: Tensor, weight: Tensor, counts: Tensor, *others: Any) -> Tensor:
    scale, token, logit, index, tokens = others
    parts = zip(x.split(counts.tolist()), weight, scale, strict=True)
    products = torch.cat([a.float() @ b.float() * s for a, b, s in parts])
    y: Tensor = products * (token * logit)[:, None]
    return y.new_zeros(tokens, y.shape[1]).index_add_(0, index, y)


OPERATORS = [
    forward_only(
        "npu_gelu_quant",
        lambda d: [d.normal()],
        lambda x: dynamic_levels(torch.nn.functional.gelu(x)),
    ),
    forward_only(
        "npu_rms_norm_quant_v2",
        lambda d: [*with_gamma(d), steps(d, 1).to(d.dtype)],
        lambda x, gamma, scale: levels(rms_norm(x, gamma) / scale),
    ),
    forward_only(
        "npu_dynamic_block_quant",
        lambda d: [blocks(d)],
        block_levels,
        with_options("npu_dynamic_block_quant", dst_type=torch.int8),
        takes_fp32=False,
    ),
    forward_only("npu_anti_mx_quant", mx_codes, mx_values),
    forward_only(
        "npu_rms_norm_dynamic_mx_quant",
        with_gamma,
        lambda x, gamma: mx_levels(rms_norm(x.float(), gamma).to(x.dtype)),
        with_options("npu_rms_norm_dynamic_mx_quant", dst_type=torch.float8_e4m3fn),
        takes_fp32=False,
    ),
    forward_only(
        "npu_swiglu_mx_quant",
        lambda d: [blocks(d)],
        lambda x: mx_levels(swiglu(x.float()).to(x.dtype)),
        with_options("npu_swiglu_mx_quant", activate_left=True, dst_type=torch.float8_e4m3fn),
        takes_fp32=False,
    ),
    forward_only(
        "npu_rotate_quant",
        lambda d: [blocks(d), d.normal(16, 16)],
        rotated_levels,
        takes_fp32=False,
    ),
    forward_only(
        "npu_quant_matmul_reduce_sum",
        batches,
        summed_products,
        lambda x1, x2, token, scale: npu.npu_quant_matmul_reduce_sum(
            x1, x2, x1_scale=token, x2_scale=scale
        ),
    ),
    forward_only("npu_grouped_matmul_add_", weight_gradients, added_products, takes_fp32=False),
    forward_only("npu_grouped_matmul_finalize_routing", routed_rows, routed_sums, finalize_routing),
]
