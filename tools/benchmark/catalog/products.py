"""Matrix multiplication, convolution, attention and recurrent layers."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from catalog.entry import Draw, Operator, each

aten = torch.ops.aten
conv1d, conv2d, conv3d = functional.conv1d, functional.conv2d, functional.conv3d
transposed = functional.conv_transpose2d


def factors(d: Draw, *batch: int, size: int = 500) -> list[Tensor]:
    m, k, n = (d.size(12, size) for _ in range(3))
    return [d.normal(*batch, m, k), d.normal(*batch, k, n)]


def addend_and_factors(d: Draw, *batch: int, size: int = 500) -> list[Tensor]:
    a, b = factors(d, *batch, size=size)
    return [d.normal(b.shape[-1]), a, b]


def linear(name: str, rows: int, inputs: int, outputs: int) -> Operator:
    def arguments(d: Draw) -> list[Tensor]:
        k, n = d.size(16, inputs, multiple=8), d.size(16, outputs, multiple=8)
        return [d.normal(d.size(min(rows, 6), rows), k), d.normal(n, k), d.normal(n)]

    return Operator(f"linear, {name}", functional.linear, arguments)


def grouped(d: Draw) -> list[Tensor]:
    rows, k, n = d.size(16, 512, 4), d.size(16, 400, 8), d.size(16, 400, 8)
    ends = torch.arange(1, 5, dtype=torch.int32) * (rows // 4)
    return [d.normal(rows, k).detach(), d.normal(4, k, n).detach(), ends]


def convolution(
    name: str,
    function: Callable[..., Tensor],
    channels: tuple[int, int],
    side: int,
    taps: list[int],
    is_depthwise: bool = False,
    is_channels_last: bool = False,
    **options: int,
) -> Operator:
    """`channels` are those of the weight's two dimensions, and `side` is a large image's."""

    def arguments(d: Draw) -> list[Any]:
        first, second = (d.size(min(count, 6), count) for count in channels)
        inputs, outputs = (first, second) if function is transposed else (second, first)
        if is_depthwise:
            inputs = outputs = first
        image = d.normal(d.size(2, 4), inputs, *(d.size(8, side) for _ in taps))
        weight = d.normal(first, 1 if is_depthwise else second, *taps)
        if is_channels_last:
            image, weight = (x.to(memory_format=torch.channels_last) for x in (image, weight))
        return [image, weight, d.normal(outputs)]

    def call(image: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return function(image, weight, bias, groups=len(bias) if is_depthwise else 1, **options)

    return Operator(f"convolution, {name}", call, arguments)


def heads(d: Draw, queries: int | None = None) -> list[Tensor]:
    tokens, width = d.size(8, 400), d.size(16, 64, multiple=8)
    return [d.normal(2, 4, count, width) for count in (queries or tokens, tokens, tokens)]


def self_attention(d: Draw) -> list[Any]:
    """The input, the width, the heads, and the weights and biases of the two projections."""
    width = d.size(16, 256, multiple=16)
    shapes = (3 * width, width), (3 * width,), (width, width), (width,)
    weights = (d.normal(*shape, scale=width**-0.5).detach() for shape in shapes)
    return [d.normal(4, d.size(6, 100), width).detach(), width, 4, *weights]


def attend_to_self(x: Tensor, *rest: Any) -> Any:
    return aten._native_multi_head_attention(x, x, x, *rest)


def encoder_layer(d: Draw) -> list[Any]:
    shared = self_attention(d)
    width = shared[1]
    shapes = [(width,)] * 4 + [(2 * width, width), (2 * width,), (width, 2 * width), (width,)]
    weights = (d.normal(*shape, scale=width**-0.5).detach() for shape in shapes)
    return [*shared, True, False, 1e-5, *weights]


def cell(d: Draw, gates: int) -> list[Any]:
    """The input, the state, and the weights and biases. An LSTM has 4 gates, and two states."""
    batch, width = d.size(3, 32), d.size(16, 256)
    shapes = [(gates * width, width)] * 2 + [(gates * width,)] * 2
    states = [d.normal(batch, width) for _ in range(2)]
    weights = (d.normal(*shape, scale=width**-0.5) for shape in shapes)
    return [d.normal(batch, width), states if gates == 4 else states[0], *weights]


def layer(d: Draw, gates: int) -> list[Any]:
    step, state, *weights = cell(d, gates)
    state = [part[None] for part in state] if gates == 4 else state[None]
    sequence = d.normal(d.size(6, 24), *step.shape)
    return [sequence, state, weights, True, 1, 0.0, True, False, False]


OPERATORS = [
    Operator("mm", torch.mm, factors),
    Operator(
        "mm, deep",
        torch.mm,
        lambda d: [d.normal(12, k := d.size(99, 200_000), scale=0.1), d.normal(k, 20, scale=0.1)],
    ),
    Operator("addmm", torch.addmm, addend_and_factors),
    Operator(
        "addmm_activation",
        torch._addmm_activation,
        lambda d: [x.detach() for x in addend_and_factors(d)],
    ),
    Operator("bmm", torch.bmm, lambda d: factors(d, d.size(3, 48), size=96)),
    *each(torch, "baddbmm addbmm", lambda d: addend_and_factors(d, d.size(3, 8), size=200)),
    Operator("addmv", torch.addmv, lambda d: [d.normal(d.rows), d.normal(), d.normal(d.columns)]),
    Operator("dot", torch.dot, lambda d: [d.uniform(0, 1, d.rows * d.columns) for _ in range(2)]),
    Operator("cross", torch.linalg.cross, lambda d: [d.normal(d.rows * 99, 3) for _ in range(2)]),
    Operator("int_mm", torch._int_mm, lambda d: [(x * 20).char() for x in factors(d)]),
    Operator(
        "grouped_mm", lambda a, b, ends: aten._grouped_mm(a, b, ends), grouped, needs="_grouped_mm"
    ),
    linear("one row", 1, 1500, 2000),
    linear("a few dozen rows", 36, 1024, 1500),
    linear("many rows", 1000, 300, 600),
    convolution("3x3", conv2d, (64, 64), 28, [3, 3], padding=1),
    convolution("3x3 on small maps", conv2d, (200, 200), 8, [3, 3], padding=1),
    convolution("3x3, channels last", conv2d, (64, 64), 28, [3, 3], False, True, padding=1),
    convolution("1x1", conv2d, (200, 100), 28, [1, 1]),
    convolution("strided", conv2d, (96, 48), 40, [3, 3], stride=2, padding=1),
    convolution("stem", conv2d, (48, 3), 128, [7, 7], stride=2, padding=3),
    convolution("few channels", conv2d, (8, 6), 128, [3, 3], padding=1),
    convolution("depthwise", conv2d, (96, 1), 40, [3, 3], True, padding=1),
    convolution("depthwise on small maps", conv2d, (600, 1), 8, [5, 5], True, padding=2),
    convolution("depthwise, strided", conv2d, (96, 1), 56, [3, 3], True, stride=2, padding=1),
    convolution("depthwise, channels last", conv2d, (96, 1), 40, [3, 3], True, True, padding=1),
    convolution("depthwise 1-D", conv1d, (512, 1), 400, [4], True, padding=3),
    convolution("transposed", transposed, (64, 48), 20, [4, 4], stride=2, padding=1),
    convolution("1-D", conv1d, (96, 80), 800, [3], padding=1),
    convolution("3-D", conv3d, (24, 16), 14, [3, 3, 3], padding=1),
    Operator(
        "slow_conv_transpose2d",
        aten.slow_conv_transpose2d,
        lambda d: [x := d.image().detach(), d.normal(x.shape[1], 16, 2, 2).detach(), [2, 2]],
    ),
    Operator("attention", functional.scaled_dot_product_attention, heads),
    Operator(
        "attention, one query", functional.scaled_dot_product_attention, lambda d: heads(d, 1)
    ),
    Operator(
        "attention, causal",
        functools.partial(functional.scaled_dot_product_attention, is_causal=True),
        heads,
    ),
    Operator("multi_head_attention", attend_to_self, self_attention),
    Operator("transformer_encoder_layer", aten._transformer_encoder_layer_fwd, encoder_layer),
    Operator("lstm_cell", torch.lstm_cell, lambda d: cell(d, 4)),
    Operator("gru_cell", torch.gru_cell, lambda d: cell(d, 3)),
    Operator("lstm", torch.lstm, lambda d: layer(d, 4)),
    Operator("gru", torch.gru, lambda d: layer(d, 3)),
]
