"""The operators that make or fill a tensor, at random or not."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from catalog.entry import Draw, Operator, each, like


def blank(d: Draw) -> list[Tensor]:
    return [d.normal().detach()]


def chances(d: Draw) -> list[Tensor]:
    return [d.uniform(0.1, 0.9).detach()]


def singles(d: Draw) -> list[Tensor]:
    return [d.uniform(0.5, 9).detach().float()]


FIXED = [
    Operator("fill", Tensor.fill_, lambda d: [*blank(d), 2.5]),
    Operator("zeros", torch.zeros_like, blank),
    Operator("arange", lambda x: torch.arange(x.numel(), device=x.device), blank),
    Operator("range", lambda x: torch.range(1, x.numel(), out=x.view(-1)), singles),
    Operator("linspace", lambda x: torch.linspace(0, 1, x.numel(), **like(x)), blank),
    Operator("logspace", lambda x: torch.logspace(0, 1, x.numel(), **like(x)), blank),
    Operator("eye", lambda x: torch.eye(*x.shape, **like(x)), blank),
    Operator("tril_indices", lambda x: torch.tril_indices(*x.shape, device=x.device), blank),
    Operator("triu_indices", lambda x: torch.triu_indices(*x.shape, device=x.device), blank),
]

RANDOM: dict[str, Any] = {"is_comparable": False}

OPERATORS = [
    *FIXED,
    *each(Tensor, "uniform_ normal_ exponential_ cauchy_ log_normal_ random_", blank, **RANDOM),
    *each(Tensor, "geometric_", lambda d: [*blank(d), 0.3], **RANDOM),
    *each(torch, "bernoulli", chances, **RANDOM),
    *each(torch, "poisson _standard_gamma _sample_dirichlet", singles, **RANDOM),
    *each(torch, "binomial", lambda d: [singles(d)[0].ceil(), chances(d)[0].float()], **RANDOM),
    *each(torch, "multinomial", lambda d: [*chances(d), 1], **RANDOM),
    *each(torch, "native_dropout", lambda d: [d.normal(), 0.1, True], **RANDOM),
    *each(functional, "rrelu", lambda d: [d.normal(), 0.1, 0.3, True], **RANDOM),
    Operator("randperm", lambda x: torch.randperm(x.numel(), device=x.device), blank, **RANDOM),
]
