"""The quantized matmuls that also add, activate, permute, quantize or route."""

import pytest
import torch
import torch.nn.functional as F
from quantization_formula import (
    COUNTS,
    GROUP_OF_ROW,
    HALF,
    LEVELS,
    ONE,
    ROWS,
    TOTALS,
    assert_fails_on_device,
    call,
    check,
    check_levels,
    int4s,
    int8s,
    pack,
    scales,
)
from small_float_formula import E2M1, E4M3, E8M0, HIF8, mx_operand, random_codes, spread
from support import to_npu
from vendor_support import assert_refused, on_chip

import torch_npu


def by_group(x, weight):
    return torch.einsum("mk,mkn->mn", x.double(), weight.double()[GROUP_OF_ROW])


def by_groups_of_k(x, weight):
    parts = zip(x.double().split(COUNTS), weight.double().split(COUNTS), strict=True)
    return torch.stack([a.T @ b for a, b in parts])


def check_accumulation(mode, name, total, addend, *arguments, writes=False, **options):
    """Checks both forms. `writes` says whether the one without an underscore changes `self`."""
    for suffix in ("", "_"):
        check(mode, name + suffix, total + addend, total, *arguments, error=1e-5, **options)
        (self, *others), keywords = to_npu(((total, *arguments), options))
        result = getattr(torch_npu, name + suffix)(self, *others, **keywords)
        assert (result.data_ptr() == self.data_ptr()) == bool(suffix)
        assert torch.equal(self.cpu(), result.cpu() if suffix or writes else total)


@pytest.mark.usefixtures("on_950")
def test_add_quant_matmul(mode):
    (x1, token, a), (x2, scale, b) = mx_operand(E4M3, 5, 70), mx_operand(E4M3, 6, 70)
    options = {"x1_scale": token, "x1_scale_dtype": E8M0, "x2_scale_dtype": E8M0}
    arguments = torch.randn(5, 6), a @ b.T, x1, x2.T, scale.transpose(0, 1)
    check_accumulation(mode, "npu_add_quant_matmul", *arguments, group_sizes=[1, 1, 32], **options)


@pytest.mark.usefixtures("on_950")
def test_add_quant_gmm(mode):
    (x1, a), (x2, b) = random_codes(HIF8, ROWS, 5), random_codes(HIF8, ROWS, 6)
    token, scale = scales(4) * 64, scales(4, 6)
    addend = by_groups_of_k(a, b) * token[:, None, None] * scale[:, None]
    options = {"x1_scale": token, "x1_dtype": HIF8, "x2_dtype": HIF8, "group_list_type": 1}
    arguments = torch.randn(4, 5, 6), addend, x1.T, x2, scale, torch.tensor(COUNTS)
    check_accumulation(mode, "npu_add_quant_gmm", *arguments, **options)


@pytest.mark.parametrize("shape", [(4, 5, 6), (20, 6)])
def test_grouped_matmul_add(mode, shape):
    x, weight = torch.randn(ROWS, 5).bfloat16(), torch.randn(ROWS, 6).bfloat16()
    arguments = by_groups_of_k(x, weight).view(shape), x, weight, torch.tensor(TOTALS)
    check_accumulation(mode, "npu_grouped_matmul_add", torch.randn(shape), *arguments, writes=True)


@pytest.mark.parametrize("kind", ["int8", "int4", "mx"])
def test_finalize_routing(mode, kind):
    x, w, token, scale = int8s(ROWS, 64), int8s(4, 64, 16), scales(ROWS), scales(4, 16)
    a, b, options = x * token[:, None].double(), w * scale[:, None].double(), {}
    if kind == "int4":
        levels, offset = int4s(4, 64, 16), scales(4, 1, 16)
        b = levels * scale[:, None].double()
        options = {"bias": 8 * b.sum(1).float(), "offset": offset}
        w, scale, b = pack(levels), scale[:, None].view(torch.int32).long(), b + offset
    elif kind == "mx":
        (x, token, a), (w, scale, b) = mx_operand(E4M3, ROWS, 64), mx_operand(E4M3, 4, 16, 64)
        w, scale, b = w.mT, scale.transpose(1, 2), b.mT
        options = {"scale_dtype": E8M0, "pertoken_scale_dtype": E8M0}
    index, logit, shared = (
        torch.randint(5, (ROWS,)),
        torch.rand(ROWS),
        torch.randn(2, 16).bfloat16(),
    )
    expected = torch.zeros(5, 16).double().index_add(0, index, by_group(a, b) * logit[:, None])
    expected[3:] += shared.double() / 2
    options |= {"scale": scale, "pertoken_scale": token, "logit": logit, "output_bs": 5}
    options |= {"shared_input": shared, "shared_input_weight": 0.5, "shared_input_offset": 3}
    name, arguments = "npu_grouped_matmul_finalize_routing", (x, w, torch.tensor(COUNTS))
    with on_chip("950" if kind == "mx" else "A2"):
        check(mode, name, expected, *arguments, row_index=index, error=2e-5, **options)
        assert_fails_on_device("`row_index` is", name, *arguments, row_index=index + 5, **options)


@pytest.mark.parametrize(("bits", "approximate"), [(8, "gelu_erf"), (4, "gelu_tanh")])
def test_quant_matmul_gelu(mode, bits, approximate):
    x1, x2, token, scale = int4s(2, 5, 32), int4s(32, 16), scales(5) * 16, scales(16)
    bias = torch.randint(-99, 99, (16,), dtype=torch.int32)
    exact = (x1.double() @ x2.double() + bias) * scale * token[:, None]
    expected = F.gelu(exact, approximate="none" if bits == 8 else "tanh")
    operands = (x1, x2) if bits == 8 else (pack(x1), pack(x2))
    options = {"bias": bias, "approximate": approximate, "dtypes": [torch.half]}
    check(mode, "npu_quant_matmul_gelu", expected, *operands, token, scale, **options)


def test_quant_matmul_reduce_sum(mode):
    x1, x2, token, scale = int8s(3, 5, 32), int8s(3, 32, 16), scales(3, 5), scales(16).bfloat16()
    expected = (x1.double() @ x2.double() * token[..., None] * scale).sum(0)
    options = {"x1_scale": token, "x2_scale": scale, "dtypes": [torch.bfloat16]}
    check(mode, "npu_quant_matmul_reduce_sum", expected, x1, x2, **options)


def test_quant_matmul_dequant(mode):
    x, weight, scale = torch.randn(ROWS, 32).half(), int8s(4, 16, 32), scales(4, 16)
    token = x.float().abs().amax(1, keepdim=True) / 127
    expected = by_group((x / token).round() * token, weight.mT * scale[:, None])
    check(
        mode, "npu_quant_grouped_matmul_dequant", expected, x, weight, scale, torch.tensor(TOTALS)
    )
    options = {"x_scale": ONE / 8, "smooth_scale": torch.full((32,), 2).half()}
    expected = (x.double() * 16).round() / 8 @ weight[0].double().T * scale[0]
    name = "npu_quant_matmul_dequant"
    check(mode, name, expected, x, weight[0], scale[0], quant_mode="pertensor", **options)


@pytest.mark.parametrize("dtype", [torch.int32, torch.float32])
def test_dequant_bias(mode, dtype):
    x, bias, token, scale = int8s(5, 6).int(), int8s(6).to(dtype), scales(5) * 64, scales(6) * 64
    factor = token[:, None].double() * scale
    expected = (x + bias) * factor if dtype == torch.int32 else x * factor + bias
    check(mode, "npu_dequant_bias", expected, x, scale, token, bias, dtypes=[torch.half])


def test_two_levels_of_scales(mode):
    (x1, inner1, a), (x2, inner2, b) = mx_operand(E2M1, 3, 600), mx_operand(E2M1, 5, 600)
    outer1, outer2, bias = scales(3, 2), scales(5, 2), torch.rand(5)
    expected = a * spread(outer1, a.shape, 512) @ (b * spread(outer2, b.shape, 512)).T + bias
    arguments = x1, x2, outer1, outer2.T, inner1, inner2
    check(mode, "npu_dual_level_quant_matmul", expected, *arguments, bias=bias)


@pytest.mark.usefixtures("on_950")
def test_transpose_quant_batchmatmul(mode):
    (x1, token, a), (x2, scale, b) = mx_operand(E4M3, 5, 3, 128), mx_operand(E4M3, 3, 6, 128)
    name, expected = "npu_transpose_quant_batchmatmul", torch.einsum("mbk,bnk->mbn", a, b)
    options = {"x1_scale": token, "x2_scale": scale, "perm_x2": [0, 2, 1]}
    check(mode, name, expected, x1, x2, torch.bfloat16, group_sizes=[0, 0, 32], **options)
    token, scale = scales(5), scales(6)
    expected = torch.einsum("mbk,bnk,m,n->mbn", *(t.double() for t in (x1, x2, token, scale)))
    check(mode, name, expected, x1, x2.mT.contiguous(), torch.half, x1_scale=token, x2_scale=scale)


def test_transpose_batchmatmul_to_int8(mode):
    x, weight, scale = int4s(3, 5, 16).half(), int4s(3, 16, 8).half(), scales(24) * 32
    exact = (x.double() @ weight.double()).transpose(0, 1).reshape(5, 1, 24) * scale
    packed = scale.view(torch.int32).long()
    check_levels(mode, "npu_transpose_batchmatmul", exact, x, weight, scale=packed)


def test_rows_outside_the_groups_are_not_routed():
    options = {"scale": torch.ones(1, 4), "row_index": torch.tensor([1, 1, -9, 99]), "output_bs": 2}
    y = call(
        "npu_grouped_matmul_finalize_routing", LEVELS, LEVELS[None], torch.tensor([2]), **options
    )
    assert y.tolist() == [[0] * 4, [8] * 4]


FOUR, CUBE = torch.tensor([4]), LEVELS[None]


@pytest.mark.parametrize(
    ("message", "name", "arguments"),
    [
        ("`self` has the shape", "npu_add_quant_matmul_", [ONE, LEVELS, LEVELS, ONE]),
        ("`self` has the dtype", "npu_grouped_matmul_add_", [HALF[None], HALF, HALF, FOUR]),
        ("`scale` is None", "npu_grouped_matmul_finalize_routing", [LEVELS, CUBE, FOUR]),
        ("`x1_scale`", "npu_quant_matmul_gelu", [LEVELS, LEVELS, ONE, ONE]),
        ("`x1_scale` is None", "npu_quant_matmul_reduce_sum", [CUBE, CUBE]),
        ("`quantized_weight`", "npu_quant_matmul_dequant", [HALF, LEVELS[:, :3], ONE]),
        ("`x2` stands for", "npu_transpose_quant_batchmatmul", [LEVELS[:, None], CUBE[:, :3], 5]),
    ],
)
def test_refusals(message, name, arguments):
    assert_refused(message, getattr(torch_npu, name), *arguments)
