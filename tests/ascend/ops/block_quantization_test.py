"""The quantizers that give each block a scale, alone and fused with a norm, gate or rotation."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from quantization_formula import (
    HALF,
    INT4,
    assert_fails_on_device,
    assert_levels,
    call,
    check,
    check_levels,
    dynamic,
    swiglu,
    unpack,
)
from small_float_formula import (
    E1M2,
    E2M1,
    E4M3,
    E5M2,
    HIF8,
    assert_mx,
    assert_mx_near,
    block_maxima,
    decode,
    greatest,
    mx_exponents,
    mx_operand,
    mx_quantized,
    nearest,
    paired,
    spread,
)
from vendor_support import assert_card_refuses, assert_refused, on_chip

import torch_npu

pytestmark = pytest.mark.usefixtures("on_950")

TOTALS = [70, 70, 103, 300]
SPANS = list(itertools.pairwise([0, *TOTALS]))


def sample(*shape):
    return (torch.randn(shape) * torch.randint(-4, 4, (*shape[:-1], 1)).exp2()).bfloat16()


def run(mode, name, *arguments, **options):
    """Returns the results, after checking which code ran and that meta tensors agree."""
    results = call(name, *arguments, **options)
    comparable = [t.double() if t.is_floating_point() else t for t in results]
    check(mode, name, comparable, *arguments, error=0, **options)
    return results


def rms_norm(x, gamma, beta):
    rstd = (x.double().square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    return x * rstd * gamma + beta, rstd


@pytest.mark.parametrize("kind", [torch.int8, E4M3, HIF8])
@pytest.mark.parametrize("rows", [1, 128])
def test_block_quant(mode, kind, rows):
    x = sample(2, 130, 150)
    x[0, :128, :128] = 0
    options = {"dst_type": kind, "round_mode": "round" if kind == HIF8 else "rint"}
    y, scale = run(mode, "npu_dynamic_block_quant", x, row_block_size=rows, **options)
    most = 127 if kind == torch.int8 else greatest(kind)
    assert torch.equal(scale, block_maxima(x, rows, 128).float() / most)
    exact = (x / spread(scale, x.shape, rows, 128)).nan_to_num(0)
    if kind == torch.int8:
        assert torch.equal(y.float(), exact.round())
    else:
        assert torch.equal(decode(y, kind), nearest(exact, kind))


def test_block_scales_are_capped_and_skip_infinities():
    x = torch.tensor([[896, 1], [math.inf, 7]]).half()
    y, scale = call("npu_dynamic_block_quant", x, dst_type=E4M3, min_scale=2.0)
    assert scale.tolist() == [[0.5], [1 / 64]]
    assert y.float().tolist() == [[448, 2], [448, 448]]


def test_grouped_block_quant(mode):
    x, totals = sample(2, 300, 70), torch.tensor(TOTALS).int()
    blocks = {"row_block_size": 128, "col_block_size": 64}
    y, scale = run(mode, "npu_grouped_dynamic_block_quant", x, totals, **blocks)
    assert scale.shape == (2, 6, 2)
    for group, (begin, end) in enumerate(SPANS):
        if part := end - begin:
            expected = block_maxima(x[:, begin:end], 128, 64).float() / 57344
            assert torch.equal(scale.narrow(1, begin // 128 + group, expected.size(1)), expected)
            exact = x[:, begin:end] / spread(expected, (part, 70), 128, 64)
            assert torch.equal(decode(y[:, begin:end], E5M2), nearest(exact, E5M2))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (E4M3, {"scale_alg": 1}),
        (E2M1, {"scale_alg": 2}),
        (E2M1, {"scale_alg": 2, "dst_type_max": 7.0, "round_mode": "round"}),
        (E1M2, {"round_mode": "floor"}),
    ],
)
def test_mx_along_both_axes(mode, kind, options):
    x = sample(2, 70, 66)
    results = run(mode, "npu_dynamic_mx_quant_with_dual_axis", x, dst_type=kind, **options)
    assert_mx(results[:2], x, kind, **options)
    assert_mx(results[2:], x, kind, dim=-2, **options)
    assert_mx(call("npu_dynamic_mx_quant", x, dst_type=kind, **options), x, kind, **options)


def test_mx_with_a_least_maximum():
    x, options = torch.tensor([[0.5], [896]]).half(), {"scale_alg": 1, "max_low_bound": 448.0}
    y, scale = call("npu_dynamic_mx_quant", x, dst_type=E4M3, **options)
    assert (y.float().tolist(), scale.tolist()) == ([[0.5], [448]], [[[127, 0]], [[128, 0]]])


@pytest.mark.parametrize("kind", [E5M2, E2M1])
def test_mx_squares(mode, kind):
    x = sample(2, 70, 100)
    y, by_row, by_column = run(mode, "npu_dynamic_block_mx_quant", x, dst_type=kind)
    exponents = mx_exponents(block_maxima(x, 32, 32), kind)
    exact = x / spread(exponents.exp2(), x.shape, 32, 32)
    assert torch.equal(decode(y, kind), nearest(exact, kind))
    assert torch.equal(by_row, paired(spread(exponents, (70, 4), 32, 1)))
    assert torch.equal(by_column, paired(spread(exponents.mT, (100, 3), 32, 1)).transpose(1, 2))


def assert_grouped_mx(results, x, kind, compare=torch.equal):
    y, scale = results
    assert scale.shape == (8, x.size(1), 2)
    for group, (begin, end) in enumerate(SPANS):
        if end > begin:
            values, expected = mx_quantized(x[begin:end], kind, dim=0)
            assert compare(scale.narrow(0, begin // 64 + group, len(expected)), expected)
            assert compare(decode(y[begin:end], kind), values)


def test_grouped_mx(mode):
    x, totals = sample(300, 10), torch.tensor(TOTALS).int()
    assert_grouped_mx(run(mode, "npu_grouped_dynamic_mx_quant", x, totals), x, E5M2)
    assert_fails_on_device("covers 103", "npu_grouped_dynamic_mx_quant", x, totals[:3])


def test_two_levels(mode):
    x, smooth = sample(3, 600), torch.randint(-2, 2, (600,)).exp2().bfloat16()
    y, outer, inner = run(mode, "npu_dynamic_dual_level_mx_quant", x, smooth_scale=smooth)
    assert torch.equal(outer, block_maxima(x * smooth, 1, 512).float() / 6)
    assert_mx((y, inner), (x * smooth / spread(outer, x.shape, 512)).bfloat16(), E2M1)


@pytest.mark.parametrize("kind", [E4M3, E2M1])
def test_anti_mx_quant(kind):
    codes, scale, values = mx_operand(kind, 2, 3, 70)
    assert torch.equal(call("npu_anti_mx_quant", codes, scale, src_type=kind), values.bfloat16())
    if kind == E4M3:
        y = call("npu_anti_mx_quant", codes.mT, scale.transpose(1, 2), axis=1, dst_type=6)
        assert torch.equal(y, values.mT.float())


def test_rms_norm_to_mx(mode):
    x1, x2, gamma, beta = sample(2, 9, 96), sample(2, 9, 96), sample(96), sample(96)
    y, scale, rstd = run(mode, "npu_rms_norm_dynamic_mx_quant", x1, gamma, beta=beta)
    norm, expected = rms_norm(x1, gamma, beta)
    assert_mx_near((y, scale), norm.bfloat16(), E2M1)
    torch.testing.assert_close(rstd, expected.float())
    name = "npu_add_rms_norm_dynamic_mx_quant"
    y, total, scale, rstd = run(mode, name, x1, x2, gamma, dst_type=E4M3)
    norm, expected = rms_norm(x1.double() + x2, gamma, 0)
    assert_mx_near((y, scale), norm.bfloat16(), E4M3)
    assert torch.equal(total, x1 + x2)
    torch.testing.assert_close(rstd, expected.float())


def test_rms_norm_quant(mode):
    x, gamma, beta = sample(5, 32), torch.randn(32).bfloat16(), torch.randn(32).bfloat16()
    scale, offset = torch.tensor([0.25]).bfloat16(), torch.tensor([2]).char()
    norm, rstd = rms_norm(x, gamma, beta)
    arguments = x, gamma[None], beta[None], scale, offset
    with on_chip("A2"):
        check_levels(mode, "npu_rms_norm_quant", norm * 4 + 2, *arguments)
        check_levels(mode, "npu_rms_norm_quant", norm * 4 + 2, *arguments, bits=4, dst_dtype=INT4)
    options = {"beta": beta, "div_mode": False}
    check_levels(mode, "npu_rms_norm_quant_v2", (norm * 16, rstd), x, gamma, scale * 64, **options)


@pytest.mark.parametrize("swiglu_mode", [0, 1, 2])
def test_swiglu_to_mx(mode, swiglu_mode):
    x, options = sample(2, 9, 192), {"swiglu_mode": swiglu_mode, "activate_left": True}
    results = run(mode, "npu_swiglu_mx_quant", x, dst_type=E4M3, **options)
    x = x.double()
    gate, value = (x[..., ::2], x[..., 1::2]) if swiglu_mode == 1 else x.chunk(2, -1)
    gate = gate.clamp(max=7)
    clamped = gate * (1.702 * gate).sigmoid() * (value.clamp(-7, 7) + 1)
    assert_mx_near(results, (clamped if swiglu_mode else swiglu(x)).bfloat16(), E4M3)


def test_swiglu_to_mx_down_groups():
    x, counts = sample(300, 40), torch.tensor([end - begin for begin, end in SPANS])
    results = call("npu_swiglu_mx_quant", x, group_index=counts, axis=-2)
    exact = swiglu(x.double(), left=False).bfloat16()
    assert_grouped_mx(results, exact, E2M1, lambda a, b: (a != b).double().mean() < 0.03)


def whole(*shape):
    """Returns small integers, whose products the device rounds as the formula does."""
    return torch.randint(-2, 3, shape).bfloat16()


def test_rotate_to_int8(mode):
    x, rotation = whole(5, 128), whole(16, 16)
    rotated = (x.double().view(5, 8, 16) @ rotation.double()).flatten(1)
    with on_chip("A2"):
        check_levels(mode, "npu_rotate_quant", dynamic(rotated), x, rotation)


@pytest.mark.parametrize("alpha", [0.5, 0.0])
def test_rotate_to_mx(mode, alpha):
    x, rotation = whole(2, 3, 96), whole(3, 32, 32)
    options = {"alpha": torch.tensor([alpha]).bfloat16(), "dst_dtype": E4M3}
    runs = torch.einsum("abrk,rkn->abrn", x.double().unflatten(2, (3, 32)), rotation.double())
    limit = runs.abs().amax(-1, keepdim=True) * (alpha or 1)
    results = run(mode, "npu_rotate_quant", x, rotation, **options)
    assert_mx(results, runs.clamp(-limit, limit).flatten(2), E4M3, torch.float8_e8m0fnu)


def test_kronecker_quant(mode):
    x, p1, p2 = whole(3, 5, 16), whole(5, 5), whole(16, 16)
    exact = (p1.double() @ x.double() @ p2.double()).bfloat16().double().flatten(1)
    y, scale = run(mode, "npu_kronecker_quant", x, p1, p2, 0.5, dst_dtype=torch.int32)
    levels, expected = dynamic(exact, 14)
    assert_levels(unpack(y).flatten(1), levels, -8, 7)
    torch.testing.assert_close(scale, expected.float())
    results = call("npu_kronecker_quant", x, p1, p2, dst_dtype=E2M1)
    assert_mx(results, exact, E2M1, torch.float8_e8m0fnu)


def test_gelu_quant(mode):
    x, scale, offset = (
        torch.randn(2, 3, 20).half(),
        torch.rand(20).half() * 30,
        torch.ones(20).half(),
    )
    exact = F.gelu(x.double(), approximate="tanh") * scale
    options = {"input_scale": scale, "approximate": "tanh"}
    check_levels(mode, "npu_gelu_quant", dynamic(exact), x, **options)
    y, nothing = call("npu_gelu_quant", x, input_offset=offset, quant_mode="static", **options)
    assert_levels(y, exact + 1)
    assert nothing is None


def test_empty_inputs():
    x = torch.empty(0, 64).half()
    assert [t.shape for t in call("npu_dynamic_block_quant", x)] == [(0, 64), (0, 1)]
    shapes = [t.shape for t in call("npu_dynamic_block_mx_quant", x)]
    assert shapes == [(0, 32), (0, 1, 2), (0, 64, 2)]


@pytest.mark.parametrize(
    ("message", "name", "arguments", "options"),
    [
        ("`col_block_size`", "npu_dynamic_block_quant", [HALF], {"col_block_size": 0}),
        ("`min_scale`", "npu_dynamic_block_quant", [HALF], {"min_scale": -1.0}),
        ("`dst_type`", "npu_dynamic_block_mx_quant", [HALF], {"dst_type": torch.int8}),
        ("`scale_alg`", "npu_dynamic_mx_quant_with_dual_axis", [HALF], {"scale_alg": 3}),
        ("`mxscale`", "npu_anti_mx_quant", [HALF.byte(), HALF.byte()], {"src_type": E2M1}),
        ("`gamma`", "npu_rms_norm_dynamic_mx_quant", [HALF, HALF[0, :3]], {}),
        ("`axis`", "npu_swiglu_mx_quant", [HALF], {"axis": 2}),
        ("multiple of 3", "npu_rotate_quant", [HALF, HALF[:3, :3]], {}),
        ("`kronecker_p1`", "npu_kronecker_quant", [HALF[None], HALF[:3], HALF], {}),
        ("`input_scale`", "npu_gelu_quant", [HALF], {"quant_mode": "static"}),
    ],
)
def test_refusals(message, name, arguments, options):
    assert_refused(message, getattr(torch_npu, name), *arguments, **options)


def test_the_a2_has_no_blocks_of_float8():
    with on_chip("A2"):
        assert_card_refuses("Only the 950", torch_npu.npu_dynamic_block_quant, HALF, dst_type=E4M3)
