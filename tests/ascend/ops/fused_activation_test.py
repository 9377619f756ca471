"""The vendor's activation functions and gated units."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, sample, with_gradients
from vendor_support import assert_refused, check_formula

import torch_npu


def swiglu(x, dim):
    gate, value = x.chunk(2, dim)
    return F.silu(gate) * value


def geglu(x, approximate, left):
    gate, value = x.chunk(2, 1)[:: 1 if left else -1]
    gelu = F.gelu(gate, approximate=["none", "tanh"][approximate])
    return value * gelu, gelu


DIFFERENTIABLE = [
    ("npu_swiglu_backward", torch_npu.npu_swiglu, partial(swiglu, dim=-1)),
    ("npu_swiglu_backward", partial(torch_npu.npu_swiglu, dim=0), partial(swiglu, dim=0)),
    ("npu_fast_gelu_backward", torch_npu.npu_fast_gelu, lambda x: x * torch.sigmoid(1.702 * x)),
    ("npu_silu_backward", torch_npu.npu_silu, F.silu),
    ("npu_gelu_backward", torch_npu.npu_gelu, F.gelu),
    ("npu_gelu_backward", *(partial(f, approximate="tanh") for f in (torch_npu.npu_gelu, F.gelu))),
    ("npu_geglu_grad", lambda x: torch_npu.npu_geglu(x, 1)[0], lambda x: geglu(x, 1, False)[0]),
]


@pytest.mark.parametrize(("op", "function", "formula"), DIFFERENTIABLE)
def test_values_and_gradients(op, function, formula, mode):
    functions = with_gradients(function), with_gradients(formula)
    for dtype in FLOATS:
        check_formula(*functions, sample(4, 6, 74, dtype=dtype), op=f"npu::{op}", path=mode)
    check_formula(*functions, sample(4, 74, 6).mT, op=f"npu::{op}", path=mode)


@pytest.mark.parametrize(("approximate", "left"), [(0, False), (1, True)])
def test_geglu_also_gives_its_gate(approximate, left, mode):
    check_formula(
        lambda x: torch_npu.npu_geglu(x, 1, approximate, left),
        lambda x: geglu(x, approximate, left),
        sample(3, 10, 7),
        op="npu::npu_geglu",
        path=mode,
    )


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_mul(approximate, mode):
    check_formula(
        partial(torch_npu.npu_gelu_mul, approximate=approximate),
        lambda x: F.gelu(x[:, :20], approximate=approximate) * x[:, 20:],
        sample(3, 40),
        op="npu::npu_gelu_mul",
        path=mode,
    )


def test_silu_in_place():
    x = sample(3, 5)
    on_device = x.npu()
    assert torch_npu.npu_silu_(on_device) is on_device
    torch.testing.assert_close(on_device.cpu(), F.silu(x))


@pytest.mark.parametrize(("dim", "interleaved"), [(-1, True), (1, True), (1, False)])
def test_clipped_swiglu(dim, interleaved, mode):
    def formula(x, counts):
        rows = x.flatten(dim).flatten(0, -2)
        gate, value = (rows[:, ::2], rows[:, 1::2]) if interleaved else rows.chunk(2, 1)
        gate = gate.clamp(max=0.9)
        result = gate * torch.sigmoid(0.7 * gate) * (value.clamp(-0.9, 0.9) + 1.2)
        result[counts.sum() :] = 0
        return result.view(x.chunk(2, dim)[0].shape)

    options = {"dim": dim, "alpha": 0.7, "limit": 0.9, "bias": 1.2, "interleaved": interleaved}
    check_formula(
        lambda x, counts: torch_npu.npu_clipped_swiglu(x, group_index=counts, **options),
        formula,
        sample(5, 4, 6),
        torch.tensor([1, 0, 3]),
        op="npu::npu_clipped_swiglu",
        path=mode,
    )


def test_refusals():
    x = sample(2, 6)
    for name in ("swiglu", "geglu", "fast_gelu", "gelu", "gelu_mul", "silu", "clipped_swiglu"):
        assert_refused("has the dtype", getattr(torch_npu, f"npu_{name}"), x.int())
    assert_refused("must be even", torch_npu.npu_swiglu, x[:, 1:])
    assert_refused("out of range", torch_npu.npu_swiglu, x, 2, error=IndexError)
    assert_refused("`grad_output` has the shape", torch_npu.npu_swiglu_backward, x, x)
    assert_refused("`approximate` is 2", torch_npu.npu_geglu, x, -1, 2)
    assert_refused("none or tanh", torch_npu.npu_gelu, x, approximate="fast")
