"""Triton kernels on the card, against PyTorch's operators on the CPU and Triton's interpreter."""

import os
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from triton import cdiv, next_power_of_2

import child
import contenders
import timing
import triton_code
from cases import Case, Rival
from contenders import Contender
from peers import Peer
from timing import Samples
from workloads import Work

LAUNCHES = 1000


def add(x: Tensor, y: Tensor) -> Tensor:
    out = torch.empty_like(x)
    triton_code.add[(cdiv(x.numel(), 1024),)](x, y, out, x.numel(), 1024)
    return out


def softmax(x: Tensor) -> Tensor:
    out = torch.empty_like(x)
    triton_code.softmax[(len(x),)](x, out, x.shape[1], next_power_of_2(x.shape[1]))
    return out


def layer_norm(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    out = torch.empty_like(x)
    triton_code.layer_norm[(len(x),)](x, gain, bias, out, len(gain), next_power_of_2(len(gain)))
    return out


def matmul(a: Tensor, b: Tensor) -> Tensor:
    (m, k), n = a.shape, b.shape[1]
    out = a.new_empty(m, n)
    triton_code.matmul[cdiv(m, 128), cdiv(n, 128)](a, b, out, m, n, k, 128, 64)
    return out


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    _, heads, length, width = q.shape
    out = torch.empty_like(q)
    triton_code.attention[cdiv(length, 64), heads](q, k, v, out, length, width**-0.5, width, 64)
    return out


def _work(function: Callable[..., Tensor], shapes: list[tuple[int, ...]], device: str) -> Work:
    inputs = [torch.randn(shape).to(device) for shape in shapes]
    return lambda: [function(*inputs)]


def _case(
    name: str,
    kernel: Callable[..., Tensor],
    operator: Callable[..., Tensor],
    *shapes: tuple[int, ...],
) -> Case:
    peer = Rival(lambda: Peer("CPU", _work(operator, list(shapes), "cpu")), {})
    return Case(name, partial(_work, kernel, list(shapes)), [peer])


CASES = [
    _case("Addition, 4,000,000 values", add, torch.add, (4_000_000,), (4_000_000,)),
    _case("Softmax, 4096 x 1000", softmax, partial(torch.softmax, dim=1), (4096, 1000)),
    _case(
        "Layer norm, 4096 x 768",
        layer_norm,
        lambda x, gain, bias: functional.layer_norm(x, gain.shape, gain, bias),
        *((4096, 768), (768,), (768,)),
    ),
    _case("Matmul, 1000 x 1024 x 1024", matmul, torch.mm, (1000, 1024), (1024, 1024)),
    _case(
        "Flash attention, 8 heads x 1000 x 64",
        attention,
        functional.scaled_dot_product_attention,
        *[(1, 8, 1000, 64)] * 3,
    ),
]


def _interpret(name: str) -> float:
    assert os.environ["TRITON_INTERPRET"] == "1"
    work = next(case for case in CASES if case.name == name).prepare("cpu")
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interpreter_seconds(case: Case) -> float:
    return child.call(_interpret, case.name, TRITON_INTERPRET="1")


def launch_seconds(rounds: int) -> dict[str, Samples]:
    """The time of a tiny eager op, of Triton's Python alone, and of a tiny kernel."""
    x, y, out = (torch.randn(8, device="npu") for _ in range(3))
    contenders.select("precompiled")
    compiled = triton_code.add[(1,)](x, y, out, 8, 8)
    launcher = compiled.run

    def repeating(call: Callable[[], object], run: Callable[..., None]) -> Contender:
        def work() -> list[Tensor]:
            compiled._run = run
            for _ in range(LAUNCHES):
                call()
            return []

        return Contender("precompiled", work)

    def launch() -> None:
        triton_code.add[(1,)](x, y, out, 8, 8)

    field = {
        "eager": repeating(lambda: x + y, launcher),
        "python": repeating(launch, lambda *arguments: None),
        "whole": repeating(launch, launcher),
    }
    times: dict[str, Samples] = {name: [] for name in field}
    for _ in range(rounds):
        for name, contender in field.items():
            times[name].append(timing.turn(contender) / LAUNCHES)
    return times
