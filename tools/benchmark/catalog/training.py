"""Losses, optimizers and loss scaling."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from catalog.entry import Draw, Operator, each

aten = torch.ops.aten
ADAM = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.99, "weight_decay": 0.01, "eps": 1e-8}
ADAM |= {"amsgrad": False, "maximize": False}


def classes(d: Draw) -> list[Tensor]:
    return [d.normal(), d.integers(d.columns, d.rows)]


def pixel_classes(d: Draw) -> list[Tensor]:
    x = d.image()
    return [x, d.integers(x.shape[1], len(x), *x.shape[2:])]


def labels(d: Draw) -> list[Tensor]:
    targets = torch.full((d.rows, d.columns), -1)
    targets[:, 0] = d.integers(d.columns, d.rows)
    return [d.normal(), targets]


def alignments(d: Draw) -> list[Any]:
    steps, batch, letters = d.size(12, 200), d.size(2, 16), d.size(8, 60)
    targets = d.integers(letters - 1, batch, steps // 4) + 1
    scores = d.normal(steps, batch, letters).log_softmax(-1)
    return [scores, targets, [steps] * batch, [steps // 4] * batch]


def lists(d: Draw, count: int) -> list[list[Tensor]]:
    """Lists of tensors with the shapes of a model's parameters, whose values are positive."""
    rows = d.size(8, 200)
    shapes = [(rows, d.columns), (rows,)] * 5
    return [[d.uniform(0.5, 1, *shape).detach() for shape in shapes] for _ in range(count)]


def steps() -> list[Tensor]:
    return [torch.tensor(3.0) for _ in range(10)]


def update(name: str, arguments: Any, **options: Any) -> Operator:
    """An operator that overwrites its first argument, which is then taken for its result."""

    def call(first: Any, *rest: Any) -> Any:
        getattr(torch, name)(first, *rest, **options)
        return first

    return Operator(name.strip("_"), call, arguments)


OPERATORS = [
    *each(
        functional,
        "mse_loss smooth_l1_loss huber_loss",
        lambda d: [d.normal(), d.normal().detach()],
    ),
    *each(
        functional,
        "binary_cross_entropy binary_cross_entropy_with_logits",
        lambda d: [d.uniform(0.1, 0.9), d.uniform(0, 1).detach()],
    ),
    *each(functional, "nll_loss cross_entropy multi_margin_loss", classes),
    Operator("cross_entropy, pixels", functional.cross_entropy, pixel_classes),
    Operator("multilabel_margin_loss", functional.multilabel_margin_loss, labels),
    Operator("ctc_loss", functional.ctc_loss, alignments),
    update("_fused_adam_", lambda d: [*lists(d, 4), [], steps()], **ADAM),
    update("_fused_adamw_", lambda d: [*lists(d, 4), [], steps()], **ADAM),
    update(
        "_fused_adagrad_",
        lambda d: [*lists(d, 3), steps()],
        **{"lr": 0.01, "lr_decay": 0, "weight_decay": 0, "eps": 1e-8, "maximize": False},
    ),
    update(
        "_fused_sgd_",
        lambda d: lists(d, 3),
        **{"weight_decay": 0.01, "momentum": 0.9, "lr": 0.01, "dampening": 0},
        **{"nesterov": False, "maximize": False, "is_first_step": False},
    ),
    update("_foreach_lerp_", lambda d: [*lists(d, 2), 0.1]),
    update("_foreach_addcdiv_", lambda d: lists(d, 3), value=1e-3),
    Operator("foreach_norm", torch._foreach_norm, lambda d: lists(d, 1)),
    update(
        "_amp_foreach_non_finite_check_and_unscale_",
        lambda d: [*lists(d, 1), torch.zeros(1), torch.ones(1)],
    ),
    update(
        "_amp_update_scale_",
        lambda _: [
            torch.ones(1),
            torch.zeros(1, dtype=torch.int32),
            torch.zeros(1),
            2.0,
            0.5,
            1 << 30,
        ],
    ),
]
