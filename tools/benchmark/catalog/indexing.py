"""Gathers, scatters, embeddings, and the operators that only rearrange elements."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from catalog.entry import Draw, Operator, each


def by_element(d: Draw) -> list[Any]:
    return [d.normal(), 1, d.integers(d.columns)]


def by_row(d: Draw) -> list[Any]:
    return [d.normal(), 0, d.integers(d.rows, d.rows)]


def lookups(d: Draw) -> list[Tensor]:
    words = d.size(50, 8000)
    return [d.integers(words, d.size(3, 200), 20), d.normal(words, d.size(16, 256))]


def weighted_bags(words: Tensor, table: Tensor, weights: Tensor) -> Tensor:
    return functional.embedding_bag(words, table, mode="sum", per_sample_weights=weights)


def padding(mode: str, dimensions: int) -> Operator:
    return Operator(
        f"pad, {mode} {dimensions}-D",
        functional.pad,
        lambda d: [d.image(dimensions), [2, 1] * dimensions, mode],
    )


def patches(d: Draw) -> list[Any]:
    batch, channels, height, width = d.image_shape()
    return [d.normal(batch, channels // 4 * 9, (height - 2) * (width - 2)), (height, width), 3]


OPERATORS = [
    Operator("gather", torch.gather, by_element),
    Operator("gather, columns", torch.gather, lambda d: [d.normal(), 0, d.integers(d.rows)]),
    Operator(
        "scatter",
        torch.scatter,
        lambda d: [d.normal(), 1, d.permutation(d.columns).repeat(d.rows, 1), d.normal()],
    ),
    Operator("scatter_add", torch.scatter_add, lambda d: [*by_element(d), d.normal()]),
    Operator(
        "scatter_add, rows",
        lambda x, i, y: x.scatter_add(0, i.expand_as(y), y),
        lambda d: [d.normal(), d.integers(d.rows, d.rows, 1), d.normal()],
    ),
    Operator(
        "scatter_reduce", torch.scatter_reduce, lambda d: [*by_element(d), d.normal(), "amax"]
    ),
    Operator("index_select", torch.index_select, by_row),
    Operator(
        "index_select, columns",
        torch.index_select,
        lambda d: [d.normal(), 1, d.integers(d.columns, d.columns)],
    ),
    Operator("index_add", torch.index_add, lambda d: [*by_row(d), d.normal()]),
    Operator("index_reduce", torch.index_reduce, lambda d: [*by_row(d), d.normal(), "amax"]),
    Operator("index_fill", torch.index_fill, lambda d: [*by_row(d), 1.5]),
    Operator(
        "index_copy", torch.index_copy, lambda d: [d.normal(), 0, d.permutation(d.rows), d.normal()]
    ),
    Operator("index", lambda x, i: x[i], lambda d: [d.normal(), d.integers(d.rows, d.rows)]),
    Operator(
        "index, pairs",
        lambda x, i, j: x[i, j],
        lambda d: [d.normal(), d.integers(d.rows), d.integers(d.columns)],
    ),
    Operator(
        "index_put", torch.index_put, lambda d: [d.normal(), [d.permutation(d.rows)], d.normal()]
    ),
    Operator("take", torch.take, lambda d: [d.normal(), d.integers(d.rows * d.columns)]),
    Operator(
        "put", torch.put, lambda d: [d.normal(), d.integers(d.rows * d.columns), d.normal(), True]
    ),
    Operator("masked_select", torch.masked_select, lambda d: [d.normal(), d.mask()]),
    Operator("masked_scatter", torch.masked_scatter, lambda d: [d.normal(), d.mask(), d.normal()]),
    Operator("nonzero", torch.nonzero, lambda d: [d.mask()]),
    Operator(
        "nonzero_static", lambda x: torch.nonzero_static(x, size=x.numel()), lambda d: [d.mask()]
    ),
    Operator(
        "repeat_interleave",
        torch.repeat_interleave,
        lambda d: [d.normal(), d.integers(3, d.rows), 0],
    ),
    *each(functional, "embedding embedding_bag", lookups),
    Operator(
        "embedding_bag, weighted",
        weighted_bags,
        lambda d: [*(pair := lookups(d)), d.normal(*pair[0].shape)],
    ),
    Operator(
        "embedding_renorm",
        torch.embedding_renorm_,
        lambda d: [*(x.detach() for x in reversed(lookups(d))), 1.0, 2.0],
    ),
    *each(torch, "cat stack", lambda d: [[d.normal(), d.normal()], 1]),
    *each(torch, "tril triu", lambda d: [d.normal()]),
    Operator("flip", torch.flip, lambda d: [d.normal(), [1]]),
    Operator("roll", torch.roll, lambda d: [d.normal(), 3, 1]),
    Operator("channel_shuffle", torch.channel_shuffle, lambda d: [d.image(), 2]),
    *(padding(mode, rank) for mode in ("reflect", "replicate") for rank in (1, 2, 3)),
    padding("constant", 2),
    Operator("im2col", functional.unfold, lambda d: [d.image(), 3, 1, 1, 2]),
    Operator("col2im", functional.fold, patches),
    Operator("unfold", lambda x: x.unfold(1, 4, 2).contiguous(), lambda d: [d.normal()]),
]
