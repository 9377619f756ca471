"""Pooling, resampling, and torchvision's operators."""

import functools
from typing import Any

import torch
import torchvision
from torch import Tensor
from torch.nn import functional

from catalog.entry import Draw, Operator, each

aten = torch.ops.aten


def pooling(rank: int) -> list[Operator]:
    def unpooled(d: Draw) -> list[Any]:
        pool = getattr(functional, f"max_pool{rank}d")
        x = d.image(rank)
        return [*pool(x, 2, return_indices=True), 2, 2, 0, x.shape[2:]]

    def fractional(d: Draw) -> list[Any]:
        x = d.image(rank)
        samples = d.uniform(0, 0.99, *x.shape[:2], rank).detach()
        return [x, [2] * rank, [size // 2 for size in x.shape[2:]], samples]

    return [
        *each(functional, f"max_pool{rank}d avg_pool{rank}d", lambda d: [d.image(rank), 3, 2, 1]),
        *each(
            functional,
            f"adaptive_max_pool{rank}d adaptive_avg_pool{rank}d",
            lambda d: [d.image(rank), 3],
        ),
        *each(functional, f"max_unpool{rank}d", unpooled),
        *each(aten, f"fractional_max_pool{rank}d", fractional),
    ]


def resizing(mode: str, rank: int, antialias: bool = False, **traits: Any) -> Operator:
    factor = 0.6 if antialias else 1.5 if rank == 3 else 2
    return Operator(
        f"interpolate, {mode} {rank}-D{', antialiased' if antialias else ''}",
        functools.partial(
            functional.interpolate, scale_factor=factor, mode=mode, antialias=antialias
        ),
        lambda d: [d.image(rank)],
        **traits,
    )


def sampling(rank: int) -> Operator:
    def arguments(d: Draw) -> list[Tensor]:
        x = d.image(rank)
        return [x, d.uniform(-1, 1, len(x), *x.shape[2:], rank).detach()]

    function = functools.partial(functional.grid_sample, align_corners=False)
    return Operator(f"grid_sample {rank}-D", function, arguments)


def boxes(d: Draw, count: int, side: int) -> Tensor:
    corners = d.uniform(0, side / 2, count, 2).detach()
    return torch.cat([corners, corners + d.uniform(1, side / 2, count, 2).detach()], 1)


def regions(d: Draw) -> list[Any]:
    side = d.size(12, 48)
    return [
        d.normal(1, d.size(9, 180, multiple=9), side, side),
        [boxes(d, d.size(4, 200), side)],
        3,
    ]


def deformable(d: Draw) -> list[Tensor]:
    channels, side = d.size(4, 32), d.size(8, 28)
    offsets = d.normal(2, 18, side - 2, side - 2).detach()
    return [d.normal(2, channels, side, side), offsets, d.normal(channels, channels, 3, 3)]


OPERATORS = [
    *pooling(2),
    *pooling(3),
    Operator("max_pool2d, 2x2", functional.max_pool2d, lambda d: [d.image(), 2]),
    Operator("avg_pool2d, 2x2", functional.avg_pool2d, lambda d: [d.image(), 2]),
    Operator(
        "max_pool2d, channels last",
        functional.max_pool2d,
        lambda d: [d.image().to(memory_format=torch.channels_last), 3, 2, 1],
    ),
    *(resizing(mode, rank) for mode in ("nearest", "nearest-exact") for rank in (1, 2, 3)),
    *(resizing(*kind) for kind in [("linear", 1), ("bilinear", 2), ("trilinear", 3)]),
    resizing("bicubic", 2),
    *(resizing(mode, 2, antialias=True) for mode in ("bilinear", "bicubic")),
    resizing("lanczos", 2, antialias=True, needs="_upsample_lanczos2d_aa"),
    sampling(2),
    sampling(3),
    *each(torchvision.ops, "roi_align roi_pool ps_roi_align ps_roi_pool", regions),
    *each(torchvision.ops, "deform_conv2d", deformable),
    *each(
        torchvision.ops,
        "nms",
        lambda d: [boxes(d, count := d.size(20, 2000), 200), d.normal(count).detach(), 0.5],
    ),
]
