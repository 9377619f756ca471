"""Softmax and the norms."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from catalog.entry import Draw, Operator, each

aten = torch.ops.aten
EPSILON = 1e-5
# The dimensions of an image that batch norm reduces.
ACROSS = (0, 2, 3)


def short_rows(d: Draw) -> Tensor:
    return d.normal(d.size(6, 30000), d.size(10, 32))


def trailing(d: Draw, x: Tensor, parameters: int) -> list[Any]:
    return [x, x.shape[-1:], *(d.normal(x.shape[-1]) for _ in range(parameters))]


def channels(d: Draw, x: Tensor, count: int) -> list[Tensor]:
    return [d.uniform(0.5, 1.5, x.shape[1]) for _ in range(count)]


def batch_norm(d: Draw, x: Tensor, training: bool) -> list[Any]:
    return [x, *(kept.detach() for kept in channels(d, x, 2)), *channels(d, x, 2), training]


def last(x: Tensor) -> Tensor:
    return x.to(memory_format=torch.channels_last)


def synchronized(d: Draw, images: int, vectors: int) -> list[Tensor]:
    """The arguments of SyncBatchNorm's steps, whose statistics are in float32."""
    shape = d.image_shape()
    statistics = (d.uniform(0.5, 1.5, shape[1]).detach().float() for _ in range(vectors))
    return [*(d.normal(*shape).detach() for _ in range(images)), *statistics]


def spread(vector: Tensor) -> Tensor:
    return vector[:, None, None]


def statistics(x: Tensor) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(x.float(), ACROSS, correction=0)
    return mean, (variance + EPSILON).rsqrt()


def gathered(_: Tensor, means: Tensor, invstds: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    shares = (counts / counts.sum())[:, None]
    mean = (means * shares).sum(0)
    variance = ((invstds**-2 - EPSILON + (means - mean) ** 2) * shares).sum(0)
    return mean, (variance + EPSILON).rsqrt()


def of_ranks(d: Draw) -> list[Tensor]:
    x = d.image().detach()
    return [x, *(d.uniform(0.5, 1.5, 8, x.shape[1]).detach().float() for _ in "ab"), torch.ones(8)]


def reduced(grad: Tensor, x: Tensor, mean: Tensor, invstd: Tensor, _: Tensor) -> list[Tensor]:
    total, projection = grad.float().sum(ACROSS), (grad * (x - spread(mean))).sum(ACROSS)
    return [total, projection, projection * invstd, total]


def input_gradient(grad: Tensor, x: Tensor, *rest: Tensor) -> Tensor:
    mean, invstd, weight, total, projection = map(spread, rest[:5])
    count = rest[5].sum()
    centered = (x - mean) * (invstd**2 * projection / count)
    return ((grad - total / count - centered) * (invstd * weight)).to(x.dtype)


OPERATORS = [
    *each(torch, "softmax log_softmax", lambda d: [d.normal(), -1]),
    Operator("softmax, short rows", torch.softmax, lambda d: [short_rows(d), -1]),
    Operator("softmax, channels", torch.softmax, lambda d: [d.image(), 1]),
    Operator(
        "masked_softmax",
        aten._masked_softmax,
        lambda d: [d.normal().detach(), d.integers(9) == 0, 1, 2],
    ),
    Operator("layer_norm", functional.layer_norm, lambda d: trailing(d, d.normal(), 2)),
    Operator(
        "layer_norm, short rows", functional.layer_norm, lambda d: trailing(d, short_rows(d), 2)
    ),
    Operator("rms_norm", functional.rms_norm, lambda d: trailing(d, d.normal(), 1)),
    Operator(
        "group_norm", functional.group_norm, lambda d: [x := d.image(), 4, *channels(d, x, 2)]
    ),
    Operator(
        "group_norm, channels last",
        functional.group_norm,
        lambda d: [x := last(d.image()), 4, *channels(d, x, 2)],
    ),
    Operator("instance_norm", functional.instance_norm, lambda d: [d.image()]),
    Operator("batch_norm", functional.batch_norm, lambda d: batch_norm(d, d.image(), True)),
    Operator(
        "batch_norm, small maps",
        functional.batch_norm,
        lambda d: batch_norm(d, d.normal(d.size(4, 32), d.size(8, 600), 7, 7), True),
    ),
    Operator(
        "batch_norm, channels last",
        functional.batch_norm,
        lambda d: batch_norm(d, last(d.image()), True),
    ),
    Operator(
        "batch_norm, evaluation", functional.batch_norm, lambda d: batch_norm(d, d.image(), False)
    ),
    Operator("renorm", torch.renorm, lambda d: [d.normal(), 2, 0, 1.0]),
    Operator("weight_norm", torch._weight_norm, lambda d: [d.normal(), d.normal(d.rows, 1), 0]),
    Operator(
        "batch_norm_stats",
        lambda x: torch.batch_norm_stats(x, EPSILON),
        lambda d: synchronized(d, 1, 0),
        statistics,
    ),
    Operator(
        "batch_norm_gather_stats",
        lambda x, means, invstds, counts: torch.batch_norm_gather_stats_with_counts(
            x, means, invstds, None, None, 0.1, EPSILON, counts
        ),
        of_ranks,
        gathered,
    ),
    Operator(
        "batch_norm_elemt",
        lambda *given: aten.batch_norm_elemt(*given, EPSILON),
        lambda d: synchronized(d, 1, 4),
        lambda x, weight, bias, mean, invstd: torch.addcmul(
            spread(bias - mean * invstd * weight), x, spread(invstd * weight)
        ).to(x.dtype),
    ),
    Operator(
        "batch_norm_backward_reduce",
        lambda *given: aten.batch_norm_backward_reduce(*given, True, True, True),
        lambda d: synchronized(d, 2, 3),
        reduced,
    ),
    Operator(
        "batch_norm_backward_elemt",
        aten.batch_norm_backward_elemt,
        lambda d: [*synchronized(d, 2, 5), torch.tensor([99, 77], dtype=torch.int32)],
        input_gradient,
    ),
]
