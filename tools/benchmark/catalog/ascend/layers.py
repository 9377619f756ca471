"""Activations, norms, softmax, rotary embeddings, losses, dropout and an optimizer."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from catalog.ascend.entry import (
    differentiable,
    even,
    floats,
    forward_only,
    npu,
    one,
    rms_norm,
    swiglu,
)
from catalog.entry import Draw

EPSILON = 1e-5


def clipped_swiglu(x: Tensor) -> Tensor:
    gate, value = x[:, ::2].clamp(max=7), x[:, 1::2].clamp(-7, 7)
    return gate * (1.702 * gate).sigmoid() * (value + 1)


def geglu(x: Tensor) -> Tensor:
    value, gate = x.chunk(2, -1)
    return value * functional.gelu(gate, approximate="tanh")


def gelu_mul(x: Tensor) -> Tensor:
    gate, value = x.chunk(2, -1)
    return functional.gelu(gate) * value


def rows_and_vectors(d: Draw, matrices: int, vectors: int) -> list[Tensor]:
    return [*(d.normal() for _ in range(matrices)), *(d.normal(d.columns) for _ in range(vectors))]


def groups(d: Draw) -> list[Any]:
    x = d.image()
    return [x, 4, d.normal(x.shape[1]), d.normal(x.shape[1])]


def sums_of_ranks(d: Draw) -> list[Any]:
    x = d.image()
    sums, squares = floats(d, -1, 1, 8, x.shape[1]), floats(d, 9, 20, 8, x.shape[1])
    running = (floats(d, 0.5, 1, x.shape[1]) for _ in range(2))
    return [x, sums, squares, *running, 0.1, EPSILON, torch.full([8], 10.0)]


def gathered(_: Tensor, sums: Tensor, squares: Tensor, *rest: Any) -> list[Tensor]:
    running_mean, running_variance, momentum, epsilon, counts = rest
    count = counts.sum()
    mean = sums.sum(0) / count
    variance = squares.sum(0) / count - mean**2
    running_mean.lerp_(mean, momentum)
    running_variance.lerp_(variance, momentum)
    return [mean, (variance + epsilon).rsqrt()]


def channel_sums(x: Tensor, _: float) -> list[Tensor]:
    wide = x.float()
    return [wide.sum((0, 2, 3)), wide.square().sum((0, 2, 3))]


def renorm_backward(grad: Tensor, x: Tensor, p: float, _: int, most: float) -> Tensor:
    norm = x.norm(p, 1, keepdim=True)
    projection = (grad * x).sum(1, keepdim=True) / norm**2
    return torch.where(norm > most, (grad - x * projection) * (most / norm), grad)


def scores(d: Draw, *batch: int) -> Tensor:
    side = d.size(6, 180)
    return d.normal(*batch, side, side)


def masked_scores(d: Draw) -> list[Any]:
    x = scores(d, 4, 8)
    return [x, d.integers(9, 4, 1, *x.shape[2:]) == 0, 0.5]


def window_scores(d: Draw) -> list[Tensor]:
    windows, side = d.size(2, 32), d.size(6, 49)
    shapes = (2, windows, 4), (1, windows, 1), (1, 1, 4)
    return [d.normal(*shape, side, side) for shape in shapes]


def heads_and_angles(d: Draw, count: int) -> list[Tensor]:
    """`count` tensors of [batch, tokens, heads, features], and the cosines and the sines."""
    tokens, width = d.size(3, 400), d.size(16, 100, multiple=8)
    angles = d.normal(1, tokens, 1, width // 2).detach().repeat(1, 1, 1, 2)
    return [
        *(d.normal(1, tokens, d.size(2, 24), width) for _ in range(count)),
        angles.cos(),
        angles.sin(),
    ]


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def rotate_both(query: Tensor, key: Tensor, cos: Tensor, sin: Tensor) -> list[Tensor]:
    return [rotate(query, cos, sin), rotate(key, cos, sin)]


def rotate_copies(query: Tensor, key: Tensor, cos: Tensor, sin: Tensor) -> Any:
    """The operator works in place, so its rounding errors would add up from call to call."""
    return npu.npu_apply_rotary_pos_emb(query.clone(), key.clone(), cos, sin)


def rotate_interleaved(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return rotate(torch.cat([x[..., ::2], x[..., 1::2]], -1), cos, sin)


def positions(d: Draw) -> list[Any]:
    tokens, width = d.size(3, 400), d.size(16, 100, multiple=8)
    query, key = d.normal(tokens, d.size(4, 24) * width), d.normal(tokens, 2 * width)
    return [d.integers(999, tokens), query, key, d.normal(999, width), width]


def rotate_by_table(at: Tensor, query: Tensor, key: Tensor, table: Tensor, width: int) -> Any:
    cos, sin = (half.repeat(1, 2)[:, None] for half in table[at].chunk(2, -1))
    return [rotate(x.unflatten(1, (-1, width)), cos, sin).flatten(1) for x in (query, key)]


def vocabulary(d: Draw) -> list[Any]:
    tokens, width, words = d.size(6, 200), d.size(16, 256), d.size(40, 2000)
    x, weight = d.normal(tokens, width), d.normal(words, width, scale=width**-0.5)
    return [x, weight, d.integers(words, tokens), 0, words - 1]


def online_max_sum(x: Tensor, weight: Tensor, target: Tensor, *_: int) -> list[Tensor]:
    logits = (x @ weight.T).float()
    greatest = logits.amax(1, keepdim=True)
    shifted = logits - greatest
    return [greatest[:, 0], shifted.exp().sum(1), shifted.gather(1, target[:, None])[:, 0]]


def adam_w(var: Tensor, m: Tensor, v: Tensor, grad: Tensor) -> Any:
    options = 0.5, 0.5, 1e-3, 0.01, 0.9, 0.99, 1e-8
    return npu.npu_apply_adam_w(*options, grad, None, False, False, out=(var, m, v))


def eager_adam_w(var: Tensor, m: Tensor, v: Tensor, grad: Tensor) -> list[Tensor]:
    m.lerp_(grad, 0.1)
    v.mul_(0.99).addcmul_(grad, grad, value=0.01)
    root = (v / (1 - 0.5 * 0.99)).sqrt_().add_(1e-8)
    return [var.mul_(1 - 1e-5).addcdiv_(m, root, value=-1e-3 / (1 - 0.5 * 0.9)), m, v]


ACTIVATIONS = [
    forward_only("npu_clipped_swiglu", even, clipped_swiglu),
    differentiable("npu_fast_gelu", one, lambda x: x * (1.702 * x).sigmoid()),
    differentiable("npu_geglu", even, geglu),
    differentiable("npu_gelu", one, functional.gelu),
    forward_only("npu_gelu_mul", even, gelu_mul),
    differentiable("npu_mish", one, functional.mish),
    differentiable("npu_silu", one, functional.silu),
    differentiable("npu_swiglu", even, swiglu),
]

NORMS = [
    differentiable("npu_rms_norm", lambda d: rows_and_vectors(d, 1, 1), rms_norm),
    forward_only(
        "npu_add_rms_norm",
        lambda d: rows_and_vectors(d, 2, 1),
        lambda x, y, gamma: rms_norm(x + y, gamma),
    ),
    differentiable(
        "npu_add_layer_norm",
        lambda d: rows_and_vectors(d, 2, 2),
        lambda x, y, gamma, beta: functional.layer_norm(x + y, gamma.shape, gamma, beta),
    ),
    forward_only(
        "npu_layer_norm_eval",
        lambda d: [d.normal(), [d.columns], *rows_and_vectors(d, 0, 2)],
        functional.layer_norm,
    ),
    differentiable(
        "npu_group_norm_swish",
        groups,
        lambda *given: functional.silu(functional.group_norm(*given)),
    ),
    forward_only(
        "npu_renorm_backward", lambda d: [d.normal(), d.normal(), 2, 0, 1.0], renorm_backward
    ),
    forward_only("batch_norm_reduce", lambda d: [d.image(), EPSILON], channel_sums),
    forward_only("batch_norm_gather_stats_update", sums_of_ranks, gathered),
]

OPERATORS = [
    *ACTIVATIONS,
    *NORMS,
    forward_only(
        "npu_attn_softmax_", lambda d: [scores(d, 4, 8)], lambda x: torch.softmax(x, -1, out=x)
    ),
    differentiable(
        "npu_scaled_masked_softmax",
        masked_scores,
        lambda x, mask, scale: (x * scale).masked_fill(mask, -10000).softmax(-1),
    ),
    forward_only(
        "npu_masked_softmax_with_rel_pos_bias",
        window_scores,
        lambda x, mask, bias: (x + mask + bias).softmax(-1),
    ),
    differentiable("npu_rotary_mul", lambda d: heads_and_angles(d, 1), rotate),
    forward_only(
        "npu_apply_rotary_pos_emb", lambda d: heads_and_angles(d, 2), rotate_both, rotate_copies
    ),
    forward_only(
        "npu_interleave_rope",
        lambda d: [x.transpose(1, 2).contiguous() for x in heads_and_angles(d, 1)],
        rotate_interleaved,
    ),
    forward_only("npu_mrope", positions, rotate_by_table),
    differentiable(
        "npu_cross_entropy_loss",
        lambda d: [d.normal(), d.integers(d.columns, d.rows)],
        lambda x, target: functional.cross_entropy(x, target).view(1),
    ),
    differentiable(
        "npu_softmax_cross_entropy_with_logits",
        lambda d: [d.normal(), d.normal().detach().softmax(1)],
        lambda x, labels: functional.cross_entropy(x, labels, reduction="none"),
    ),
    forward_only("npu_fused_linear_online_max_sum", vocabulary, online_max_sum),
    differentiable(
        "_npu_dropout", lambda d: [d.normal(), 0.1], functional.dropout, is_comparable=False
    ),
    forward_only(
        "npu_dropout_gen_mask",
        one,
        lambda x: torch.empty_like(x, dtype=torch.bool).bernoulli_(0.9),
        lambda x: npu.npu_dropout_gen_mask(x.shape, 0.1, device=x.device),
        is_comparable=False,
    ),
    forward_only(
        "npu_apply_adam_w", lambda d: [d.uniform(0.5, 1) for _ in range(4)], eager_adam_w, adam_w
    ),
]
