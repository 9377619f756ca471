"""Reductions, scans, sorting and distances."""

import torch
from torch import Tensor

from catalog.entry import Draw, Operator, each

REDUCTIONS = "sum mean nansum amax amin argmax argmin max min var std logsumexp count_nonzero"


def along_rows(d: Draw) -> list[object]:
    return [d.normal(), -1]


def distinct(d: Draw) -> Tensor:
    """A matrix to sort. It needs no gradient, since the devices may break ties differently."""
    return d.normal().detach()


def sorted_and_values(d: Draw) -> list[Tensor]:
    return [d.normal(d.columns).detach().sort().values, d.normal().detach()]


def points(d: Draw) -> Tensor:
    return d.normal(d.size(5, 200), 40)


OPERATORS = [
    *each(torch, REDUCTIONS, along_rows),
    *(
        Operator(f"{name}, columns", getattr(torch, name), lambda d: [d.normal(), 0])
        for name in ("sum", "amax", "argmax", "var", "cumsum")
    ),
    *(
        Operator(f"{name}, all", getattr(torch, name), lambda d: [d.normal()])
        for name in ("sum", "max", "argmax", "norm")
    ),
    Operator("sum, short rows", torch.sum, lambda d: [d.normal(d.size(4, 40000), 24), -1]),
    Operator("mean, images", torch.mean, lambda d: [d.image(), (2, 3)]),
    Operator("sum, channels", torch.sum, lambda d: [d.image(), (0, 2, 3)]),
    Operator("sum, mask", torch.sum, lambda d: [d.mask(), -1]),
    *each(torch, "all any", lambda d: [d.mask(), -1]),
    *each(torch, "prod cumprod", lambda d: [d.uniform(0.99, 1.01), -1]),
    *each(torch, "cumsum cummax cummin logcumsumexp", along_rows),
    Operator("aminmax", lambda x: torch.aminmax(x, dim=-1), lambda d: [d.normal().detach()]),
    Operator("vector_norm", torch.linalg.vector_norm, lambda d: [d.normal(), 2, -1]),
    Operator("trace", torch.trace, lambda d: [d.normal()]),
    *each(torch, "sort median", lambda d: [distinct(d), -1], has_ties=True),
    *each(torch, "topk kthvalue", lambda d: [distinct(d), 5], has_ties=True),
    Operator(
        "topk, experts",
        torch.topk,
        lambda d: [d.normal(d.size(4, 8000), 64).detach(), 4],
        has_ties=True,
    ),
    Operator("mode", torch.mode, lambda d: [d.integers(50)], has_ties=True),
    *each(torch, "unique unique_consecutive", lambda d: [d.integers(999)]),
    Operator("bincount", torch.bincount, lambda d: [d.integers(999).flatten()]),
    Operator("histc", torch.histc, lambda d: [d.normal().detach().float()]),
    Operator("isin", torch.isin, lambda d: [d.integers(999), d.integers(999, 8)]),
    Operator("searchsorted", torch.searchsorted, sorted_and_values),
    Operator("bucketize", torch.bucketize, lambda d: sorted_and_values(d)[::-1]),
    Operator("cdist", torch.cdist, lambda d: [points(d), points(d), 1]),
    Operator("pdist", torch.pdist, lambda d: [points(d)]),
]
