"""The plugins that stand in for vllm-ascend's own Ascend C."""

import pytest
import torch
import torch.nn.functional as F
from quantization_formula import (
    GROUP_OF_ROW,
    ROWS,
    TOTALS,
    assert_levels,
    dynamic,
    int4s,
    int8s,
    scales,
)
from support import assert_ran, sample, to_cpu, to_npu
from vendor_support import HALVES, assert_refused, check_formula

ops = torch.ops._C_ascend
# The sequences have these adapters and lengths. They leave out the last of the nine rows.
ADAPTERS, LENGTHS = torch.tensor([2, -1, 0, 0, 1]), torch.tensor([3, 2, 1, 2, 0])
OF_ROW = F.pad(ADAPTERS.repeat_interleave(LENGTHS), (0, 1), value=-1)
CHOICES = {"bgmv": [OF_ROW], "sgmv": [ADAPTERS, LENGTHS]}


def products(x, weight):
    return torch.einsum("ri,roi->ro", x, weight.flatten(0, -3)[OF_ROW])


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("kind", CHOICES)
def test_shrink(kind, dtype, mode):
    def function(x, weight, y, *choice):
        getattr(ops, f"{kind}_shrink")(x, weight, *choice, y, 0.5)
        return y

    def formula(x, weight, y, *choice):
        return torch.where(OF_ROW[:, None] < 0, y, 0.5 * products(x, weight))

    arguments = sample(9, 40, dtype=dtype), sample(3, 1, 8, 40, dtype=dtype), sample(9, 8)
    how = {"op": f"_C_ascend::{kind}_shrink", "path": mode, "error": 1e-5}
    check_formula(function, formula, *arguments, *CHOICES[kind], **how)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("kind", CHOICES)
def test_expand(kind, dtype, mode):
    def function(x, weight, y, *choice):
        getattr(ops, f"{kind}_expand")(x, weight, *choice, y, 5, 20)
        return y

    def formula(x, weight, y, *choice):
        return y + F.pad(products(x, weight) * (OF_ROW[:, None] >= 0), (5, 7))

    arguments = sample(9, 8), sample(3, 20, 8, dtype=dtype), sample(9, 32, dtype=dtype)
    how = {"op": f"_C_ascend::{kind}_expand", "path": mode}
    check_formula(function, formula, *arguments, *CHOICES[kind], **how)


def test_bad_adapters_and_slices_are_refused():
    x, weight, y = sample(9, 8), sample(3, 20, 8).half(), sample(9, 32).half()
    assert_refused("`slice_offset` is 13", ops.bgmv_expand, x, weight, OF_ROW, y, 13, 20)
    assert_refused("`weight` has the shape", ops.bgmv_expand, x, weight, OF_ROW, y, 0, 32)
    assert_refused("`indices` has the dtype", ops.bgmv_expand, x, weight, OF_ROW.int(), y, 0, 20)
    ops.bgmv_expand(*to_npu((x, weight, OF_ROW + 1, y)), 0, 20)
    with pytest.raises(IndexError, match="the index 3 names no adapter"):
        torch.npu.synchronize()


@pytest.mark.parametrize("has_beta", [False, True])
def test_add_rms_norm_bias(has_beta, mode):
    def formula(x1, x2, gamma, beta, eps):
        rstd = ((x1 + x2).square().mean(-1, keepdim=True) + eps).rsqrt()
        return (x1 + x2) * rstd * gamma + (beta if has_beta else 0), rstd, x1 + x2

    arguments = sample(3, 37), sample(3, 37), sample(37), sample(37) if has_beta else None, 1e-2
    op = "_C_ascend::npu_add_rms_norm_bias"
    check_formula(ops.npu_add_rms_norm_bias, formula, *arguments, op=op, path=mode)


def test_gemma_rms_norm(mode):
    def formula(x, gamma):
        rstd = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
        return x * rstd * (1 + gamma), rstd

    op = "_C_ascend::npu_gemma_rms_norm"
    check_formula(ops.npu_gemma_rms_norm, formula, sample(3, 37), sample(37), op=op, path=mode)


@pytest.mark.parametrize("limit", [0.0, 0.5])
def test_quantized_experts(limit, mode):
    x, weight, scale, token_scale = int8s(ROWS, 32), int4s(4, 32, 64), scales(4, 64), scales(ROWS)
    sums = torch.einsum("ri,rio->ro", x.double(), weight.double()[GROUP_OF_ROW])
    gate, value = (sums * scale[GROUP_OF_ROW] * token_scale[:, None]).chunk(2, 1)
    if limit:
        assert gate.max() > limit
        gate, value = gate.clamp(max=limit), value.clamp(-limit, limit)
    levels, steps = dynamic(F.silu(gate) * value)

    arguments = to_npu((x, weight, scale, token_scale, torch.tensor(TOTALS)))
    results = to_cpu(ops.grouped_matmul_swiglu_quant_weight_nz(*arguments, swiglu_limit=limit))
    assert_ran("_C_ascend::grouped_matmul_swiglu_quant_weight_nz", mode)
    assert_levels(results[0], levels)
    torch.testing.assert_close(results[1], steps.float())


@pytest.mark.parametrize("limit", [0.0, 0.5])
def test_dequant_swiglu_quant(limit):
    x, scale, token_scale = int8s(5, 64).int() * 20, scales(64), scales(5)
    gate, value = (x.double() * scale * token_scale[:, None]).chunk(2, 1)
    if limit:
        assert gate.max() > limit
        gate, value = gate.clamp(max=limit), value.clamp(-limit, limit)
    levels, steps = dynamic(gate * torch.sigmoid(1.5 * gate) * (value + 0.25))

    options = {"quant_mode": 1, "swiglu_mode": 1, "glu_alpha": 1.5, "glu_bias": 0.25}
    options |= to_npu({"weight_scale": scale, "activation_scale": token_scale})
    results = to_cpu(ops.npu_dequant_swiglu_quant(x.npu(), clamp_limit=limit, **options))
    assert_levels(results[0], levels)
    torch.testing.assert_close(results[1], steps.float())
