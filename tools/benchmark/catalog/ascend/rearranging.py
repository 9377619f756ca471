"""The operators that move, choose or cast elements."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from catalog.ascend.entry import differentiable, forward_only
from catalog.entry import Draw


def ranges(d: Draw) -> list[Tensor]:
    starts = d.integers(d.columns, 2, d.rows).int()
    return [d.normal(), starts, starts + d.columns // 4, d.normal(2)]


def fill_ranges(x: Tensor, starts: Tensor, ends: Tensor, values: Tensor) -> Tensor:
    places = torch.arange(x.shape[1])
    for start, end, value in zip(starts, ends, values, strict=True):
        x = torch.where((places >= start[:, None]) & (places < end[:, None]), value, x)
    return x


def new_rows(d: Draw) -> list[Tensor]:
    return [d.normal(2 * d.rows, d.columns), d.permutation(2 * d.rows)[: d.rows, None], d.normal()]


def sign_bits(x: Tensor, rows: int) -> Tensor:
    bits = (x >= 0).view(-1, 8) * 2 ** torch.arange(8, dtype=torch.uint8)
    return bits.sum(1, dtype=torch.uint8).view(rows, -1)


def channel_blocks(d: Draw) -> list[Any]:
    """Two images, and the places and the length of their parts, in blocks of 16 channels."""
    blocks, side = d.size(1, 6), d.size(4, 48)
    return [*(d.normal(2, 32 * blocks, side, side) for _ in range(2)), blocks, 0, blocks]


OPERATORS = [
    differentiable(
        "npu_gather_sparse_index",
        lambda d: [d.normal(), d.integers(d.rows, d.rows)],
        lambda x, rows: x.index_select(0, rows),
    ),
    forward_only("npu_masked_fill_range", ranges, fill_ranges),
    forward_only(
        "npu_one_hot",
        lambda d: [d.integers(d.columns, d.rows), -1, d.columns],
        lambda x, _, count: functional.one_hot(x, count).float(),
    ),
    forward_only(
        "npu_scatter_nd_update_", new_rows, lambda x, rows, new: x.index_copy_(0, rows[:, 0], new)
    ),
    differentiable("npu_dtype_cast", lambda d: [d.normal(), torch.half], Tensor.to),
    forward_only("npu_sign_bits_pack", lambda d: [d.normal(8 * d.size(8, 100_000)), 1], sign_bits),
    forward_only(
        "npu_slice",
        lambda d: [d.normal(), [1, 2], [d.rows - 1, d.columns - 3]],
        lambda x, *_: x[1:, 2:-1].contiguous(),
    ),
    forward_only(
        "npu_stride_add",
        channel_blocks,
        lambda a, b, blocks, *_: a[:, 16 * blocks :] + b[:, : 16 * blocks],
    ),
    forward_only(
        "npu_transpose",
        lambda d: [d.image(), [0, 2, 1, 3]],
        lambda x, order: x.permute(order).contiguous(),
    ),
    differentiable("npu_max", lambda d: [d.normal(), 1], torch.max),
]
