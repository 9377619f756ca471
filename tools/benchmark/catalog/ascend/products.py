"""Matrix multiplication and convolution, of floats and of quantized values."""

import atexit
import functools
import os
from typing import Any

import torch
from torch import Tensor, distributed
from torch._C._distributed_c10d import HashStore
from torch.nn import functional

from catalog.ascend.entry import (
    atb,
    differentiable,
    dynamic_levels,
    floats,
    forward_only,
    npu,
    returning,
    swiglu,
    with_options,
)
from catalog.entry import Draw
from catalog.products import factors

EXPERTS = 4


@functools.cache
def lone_group() -> str:
    """The name of a process group of one rank, on the device."""
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    distributed.init_process_group("hccl", store=HashStore(), rank=0, world_size=1)
    atexit.register(distributed.destroy_process_group)
    group: Any = distributed.group.WORLD
    return str(group._get_backend(torch.device("npu")).get_hccl_comm_name(0))


@functools.cache
def lone_gloo_group() -> Any:
    lone_group()
    return distributed.new_group(backend="gloo")


def all_reduced_product(a: Tensor, b: Tensor) -> Tensor:
    distributed.all_reduce(product := a @ b, group=lone_gloo_group())
    return product


def int8s(d: Draw, *shape: int) -> Tensor:
    # Without VNNI the CPU's sums saturate, unless the values are this small.
    return (d.integers(64, *shape) - 32).char()


def scales(d: Draw, *shape: int) -> Tensor:
    """These have so few bits that the card's packed form keeps them exact."""
    return (d.integers(64, *shape) + 64) / 65536


def sizes(d: Draw, rows: int) -> tuple[int, int, int]:
    return d.size(8, rows, EXPERTS), d.size(32, 700, multiple=32), d.size(32, 700, multiple=32)


def linear(d: Draw) -> list[Tensor]:
    x, weight = factors(d)
    return [x, weight.T.contiguous(), d.normal(weight.shape[1])]


def weight_gradient(d: Draw) -> list[Tensor]:
    x, grad = factors(d)
    return [x.T.contiguous(), grad, floats(d, 0, 1, len(x), grad.shape[1])]


def adapters(d: Draw) -> list[Any]:
    rows, width, rank = d.size(4, 200), d.size(32, 2000), 16
    x, weight = d.normal(rows, width), d.normal(EXPERTS, rank, width)
    return [x, weight, d.integers(EXPERTS, rows), torch.zeros(rows, rank), 0.5]


def shrink(x: Tensor, weight: Tensor, chosen: Tensor, _: Tensor, scale: float) -> Tensor:
    return (weight[chosen] @ x[..., None])[..., 0] * scale


def convolution(d: Draw) -> list[Any]:
    x = d.normal(2, channels := d.size(4, 64), side := d.size(8, 28), side)
    return [x, d.normal(channels, channels, 3, 3), d.normal(channels), [1, 1], [1, 1], [1, 1], 1]


def quantized_convolution(d: Draw) -> list[Tensor]:
    channels, side = d.size(4, 64), d.size(8, 28)
    packed = scales(d, channels).view(torch.int32).long()
    return [int8s(d, 2, channels, side, side), int8s(d, channels, channels, 3, 3), packed]


def scaled_convolution(x: Tensor, weight: Tensor, packed: Tensor) -> Tensor:
    scale = packed.int().view(torch.float32)
    return (functional.conv2d(x.float(), weight.float()) * scale[:, None, None]).half()


def quantized(d: Draw) -> list[Tensor]:
    m, k, n = sizes(d, 400)
    return [int8s(d, m, k), int8s(d, k, n), scales(d, n), scales(d, m)]


def quant_matmul(x: Tensor, weight: Tensor, scale: Tensor, of_rows: Tensor) -> Any:
    return npu.npu_quant_matmul(x, weight, scale, pertoken_scale=of_rows, output_dtype=torch.half)


def scaled_product(x: Tensor, weight: Tensor, scale: Tensor, of_rows: Tensor) -> Tensor:
    return torch._int_mm(x, weight) * scale * of_rows[:, None]


def quantized_weight(d: Draw) -> list[Tensor]:
    m, k, n = sizes(d, 32)
    return [d.normal(m, k), int8s(d, k, n), d.uniform(0.5, 1, n)]


def ends(rows: int) -> Tensor:
    return torch.arange(1, EXPERTS + 1) * (rows // EXPERTS)


def grouped(d: Draw) -> list[Tensor]:
    m, k, n = sizes(d, 400)
    return [d.normal(m, k), d.normal(EXPERTS, k, n), ends(m)]


def grouped_matmul(x: Tensor, weight: Tensor, totals: Tensor) -> Any:
    return npu.npu_grouped_matmul([x], [weight], group_list=totals, group_type=0, split_item=2)


def each_group(x: Tensor, weight: Tensor, totals: Tensor) -> Tensor:
    return torch.cat(list(map(torch.mm, x.tensor_split(totals[:-1]), weight)))


def quantized_groups(d: Draw) -> list[Any]:
    m, k, n = sizes(d, 400)
    weight, scale = int8s(d, EXPERTS, k, 2 * n), scales(d, EXPERTS, 2 * n)
    return [int8s(d, m, k), [weight], [scale], floats(d, 0.1, 0.2, m), ends(m)]


def gated_groups(
    x: Tensor, weight: list[Tensor], scale: list[Tensor], of_rows: Tensor, totals: Tensor
) -> Any:
    parts, row_scales = (each.tensor_split(totals[:-1]) for each in (x, of_rows))
    products = map(scaled_product, parts, weight[0], scale[0], row_scales)
    return dynamic_levels(swiglu(torch.cat(list(products))))


def feed_forward(d: Draw) -> list[Any]:
    m, k, n = sizes(d, 300)
    return [d.normal(m, k), d.normal(k, n, scale=k**-0.5), d.normal(n, k), "gelu"]


OPERATORS = [
    differentiable("npu_linear", linear, functional.linear),
    differentiable(
        "npu_bmmV2", lambda d: [*factors(d, d.size(3, 48), size=96), []], lambda a, b, _: a @ b
    ),
    forward_only(
        "npu_transpose_batchmatmul",
        lambda d: factors(d, d.size(3, 16), size=160),
        lambda a, b: (a @ b).transpose(0, 1).contiguous(),
    ),
    forward_only(
        "_npu_matmul_add_fp32",
        weight_gradient,
        lambda x, grad, total: total.add_(x.T @ grad),
        returning(atb._npu_matmul_add_fp32, 2),
    ),
    forward_only(
        "npu_mm_all_reduce_base",
        factors,
        all_reduced_product,
        lambda a, b: npu.npu_mm_all_reduce_base(a, b, lone_group()),
    ),
    forward_only(
        "bgmv_shrink",
        adapters,
        shrink,
        returning(torch.ops._C_ascend.bgmv_shrink, 3),
        takes_fp32=False,
    ),
    differentiable("npu_convolution", convolution, functional.conv2d),
    forward_only(
        "npu_quant_conv2d",
        quantized_convolution,
        scaled_convolution,
        with_options("npu_quant_conv2d", output_dtype=torch.half),
    ),
    forward_only(
        "npu_quant_matmul", quantized, lambda *given: scaled_product(*given).half(), quant_matmul
    ),
    forward_only(
        "npu_weight_quant_batchmatmul",
        quantized_weight,
        lambda x, weight, scale: x @ weight.to(x.dtype) * scale,
    ),
    forward_only("npu_grouped_matmul", grouped, each_group, grouped_matmul),
    forward_only("npu_grouped_matmul_swiglu_quant_v2", quantized_groups, gated_groups),
    forward_only("npu_ffn", feed_forward, lambda x, up, down, _: functional.gelu(x @ up) @ down),
]
