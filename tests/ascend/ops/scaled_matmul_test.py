"""The matmuls of float8, HiFloat8 and float4, with scales from a whole tensor's to a block's."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from quantization_formula import (
    COUNTS,
    GROUP_OF_ROW,
    ROWS,
    TOTALS,
    call,
    check,
    int4s,
    int8s,
    pack,
    scales,
)
from small_float_formula import (
    E1M2,
    E2M1,
    E4M3,
    E5M2,
    E8M0,
    HIF8,
    assert_mx_near,
    code_of,
    decode,
    mx_operand,
    nearest,
    paired,
    random_codes,
    spread,
)
from vendor_support import assert_card_refuses, assert_refused, beyond_the_card, on_chip

import torch_npu

pytestmark = pytest.mark.usefixtures("on_950")

F32 = {"output_dtype": torch.float32}
MX = {"scale_dtype": E8M0, "pertoken_scale_dtype": E8M0}
GROUPED = {"group_list": torch.tensor(TOTALS), "split_item": 2, "group_type": 0}
GROUPED_MX = {"scale_dtype": E8M0, "per_token_scale_dtype": E8M0}


def by_group(x, weight):
    return torch.einsum("mk,mkn->mn", x, weight[GROUP_OF_ROW])


def relaid(codes, kind):
    """Returns the codes of the transposed matrices, packed along their last dimension."""
    if kind not in (E2M1, E1M2):
        return codes.mT.contiguous()
    nibbles = torch.stack([codes & 15, codes >> 4], -1).flatten(-2).mT
    return (nibbles[..., ::2] | nibbles[..., 1::2] << 4).contiguous()


@pytest.mark.parametrize("kinds", [(E4M3, E5M2), (HIF8, HIF8)])
@pytest.mark.parametrize(("rows", "columns"), [(5, 300), (1, 1)])
def test_scales_per_row_and_column(mode, kinds, rows, columns):
    (x1, a), (x2, b) = random_codes(kinds[0], 2, 5, 19), random_codes(kinds[1], 19, 300)
    token, scale, bias = scales(rows), scales(columns), torch.randn(300) / 16
    options = {"x1_dtype": code_of(kinds[0]), "x2_dtype": code_of(kinds[1]), "bias": bias, **F32}
    expected = a @ b * scale * token[:, None] + bias
    check(mode, "npu_quant_matmul", expected, x1, x2, scale, pertoken_scale=token, **options)
    # A lone scale is applied after the bias.
    check(mode, "npu_quant_matmul", (a @ b + bias) * scale, x1, x2, scale, **options)


@pytest.mark.parametrize("kinds", [(E4M3, E5M2), (E2M1, E2M1), (E4M3, E2M1)])
@pytest.mark.parametrize("transposed", ["x2", "neither", "x1"])
def test_mx_matmul(mode, kinds, transposed):
    (x1, token, a), (x2, scale, b) = mx_operand(kinds[0], 34, 70), mx_operand(kinds[1], 262, 70)
    x2, scale = x2.T, scale.transpose(0, 1)
    if transposed != "x2":
        x2, scale = relaid(x2.T, kinds[1]), scale.contiguous()
    if transposed == "x1":
        x1, token = relaid(x1, kinds[0]).T, token.transpose(0, 1).contiguous().transpose(0, 1)
    options = {"x1_dtype": code_of(kinds[0]), "x2_dtype": code_of(kinds[1]), **MX, **F32}
    options |= {"pertoken_scale": token, "group_sizes": [1, 1, 32]}
    check(mode, "npu_quant_matmul", a @ b.T, x1, x2, scale, **options)


@pytest.mark.parametrize("rows", [1, 128])
def test_scales_per_block(mode, rows):
    (x1, a), (x2, b) = random_codes(E4M3, 130, 200), random_codes(E4M3, 260, 200)
    token, scale = scales(-(-130 // rows), 2), scales(3, 2)
    expected = (a * spread(token, a.shape, rows, 128)) @ (b * spread(scale, b.shape, 128, 128)).T
    options = {"pertoken_scale": token, "group_sizes": [rows, 128, 128], **F32}
    check(mode, "npu_quant_matmul", expected, x1, x2.T, scale.T, **options)


def test_int8_with_scales_per_block(mode):
    x1, x2, token, scale = int8s(3, 512), int8s(512, 256), scales(3, 4), scales(4, 2)
    a, b = x1 * spread(token, x1.shape, 128), x2 * spread(scale, x2.shape, 128, 128)
    options = {"pertoken_scale": token, "output_dtype": torch.bfloat16}
    options |= {"group_sizes": [1, 128, 128]}
    with on_chip("A2"):
        check(mode, "npu_quant_matmul", a.double() @ b.double(), x1, x2, scale, **options)


def test_packed_float4_weight_with_a_scale_for_the_result(mode):
    (x1, a), (_, b) = random_codes(E4M3, 3, 64), random_codes(E2M1, 64, 16)
    x2 = call("npu_convert_weight_to_int4pack", b.float())
    assert (x2.dtype, x2.shape) == (torch.float32, (64, 2))
    assert torch.equal(decode(x2, E2M1), b)
    scale, y_scale = scales(2, 16, dtype=torch.bfloat16), scales(1, 16)
    options = {"y_scale": y_scale.view(torch.int32).long(), "output_dtype": torch.bfloat16}
    expected = a @ (b * spread(scale, b.shape, 32, 1)) * y_scale
    check(mode, "npu_quant_matmul", expected, x1, x2, scale, group_sizes=[0, 0, 32], **options)


def test_hifloat8_result():
    (x1, a), (x2, b), scale = random_codes(HIF8, 4, 8), random_codes(HIF8, 8, 6), torch.ones(1) / 4
    y = call("npu_quant_matmul", x1, x2, scale, x1_dtype=HIF8, x2_dtype=HIF8, output_dtype=HIF8)
    assert torch.equal(decode(y, HIF8), nearest(a @ b / 4, HIF8))


def test_nan_stays_in_its_row():
    (x1, token, _), (x2, scale, _) = mx_operand(E4M3, 3, 64), mx_operand(E4M3, 5, 64)
    token[1, 0, 1] = 255
    y = call("npu_quant_matmul", x1, x2.T, scale.transpose(0, 1), pertoken_scale=token, **MX, **F32)
    assert torch.equal(y.isnan(), torch.tensor([False, True, False])[:, None].expand(3, 5))


@pytest.mark.parametrize("kind", [E4M3, HIF8])
def test_weight_of_8_bits(mode, kind):
    x, (weight, b), scale = torch.randn(3, 40).half(), random_codes(kind, 40, 9), scales(9).half()
    expected, name = x.double() @ b * scale, "npu_weight_quant_batchmatmul"
    check(mode, name, expected, x, weight, scale, weight_dtype=code_of(kind), dtypes=[x.dtype])


def test_mx_weight(mode):
    x, (codes, scale, b) = torch.randn(ROWS, 64).bfloat16(), mx_operand(E2M1, 4, 16, 64)
    weight, scale = relaid(codes, E2M1).view(torch.float32), scale.flatten(-2).mT.contiguous()
    name, first = "npu_weight_quant_batchmatmul", (x, weight[0], scale[0])
    check(mode, name, x.double() @ b[0].T, *first, antiquant_group_size=32, error=1e-2)
    options = {"antiquant_scale": [scale], **GROUPED}
    check(mode, "npu_grouped_matmul", by_group(x.double(), b.mT), [x], [weight], **options)


@pytest.mark.parametrize("kinds", [(E4M3, E4M3), (E2M1, E1M2), (E4M3, E2M1)])
@pytest.mark.parametrize("listed", [False, True])
def test_grouped_mx_matmul(mode, kinds, listed):
    (x, token, a), (weight, scale, b) = (
        mx_operand(kinds[0], ROWS, 96),
        mx_operand(kinds[1], 4, 6, 96),
    )
    weight, scale = (list(t) if listed else [t] for t in (weight.mT, scale.transpose(1, 2)))
    options = {"x_dtype": code_of(kinds[0]), "weight_dtype": code_of(kinds[1]), **GROUPED, **F32}
    options |= {"per_token_scale": [token], "per_token_scale_dtype": E8M0}
    is_mixed = kinds == (E4M3, E2M1)
    options |= {"antiquant_scale": scale} if is_mixed else {"scale": scale, "scale_dtype": E8M0}
    check(mode, "npu_grouped_matmul", by_group(a, b.mT), [x], weight, **options)


def test_grouped_scales(mode):
    (x, a), (weight, b) = random_codes(E4M3, ROWS, 200), random_codes(E5M2, 4, 200, 130)

    def run(expected, token, scale, **options):
        options |= {"scale": [scale], "per_token_scale": [token], **GROUPED, **F32}
        check(mode, "npu_grouped_matmul", expected, [x], [weight], **options)

    token, scale = scales(ROWS), scales(4, 130)
    expected = by_group(a, b) * token[:, None] * scale[GROUP_OF_ROW]
    run(expected, token, scale)
    with beyond_the_card("`act_type`"):
        run(F.silu(expected), token, scale, act_type=5)
    token, scale = scales(4), scales(4)
    run(by_group(a, b) * (token * scale)[GROUP_OF_ROW, None], token, scale)
    token, scale = scales(ROWS, 2), scales(4, 2, 2)
    run(
        by_group(a * spread(token, a.shape, 128), b * spread(scale, b.shape, 128, 128)),
        token,
        scale,
    )


def groups_of_k(kind, totals, lines, block, pack):
    """Returns codes [K, lines], the exponents of their blocks in the card's places, and values."""
    codes, values = random_codes(kind, totals[-1], lines)
    count = (totals[-1] // (block * pack) + len(totals)) * pack
    exponents = torch.randint(-3, 3, (count, lines if pack == 2 else 1)).double()
    for group, (begin, end) in enumerate(itertools.pairwise([0, *totals])):
        first = (begin // (block * pack) + group) * pack
        values[begin:end] *= exponents[first:].exp2().repeat_interleave(block, 0)[: end - begin]
    return codes, exponents, values


@pytest.mark.parametrize("is_mx", [True, False])
def test_groups_that_cut_k(mode, is_mx):
    totals, layout = [70, 70, 103, 300], (32, 2) if is_mx else (128, 1)
    (x, token, a), (weight, scale, b) = (groups_of_k(E4M3, totals, n, *layout) for n in (5, 6))
    if is_mx:
        token, scale = (paired(each.T).transpose(0, 1).contiguous() for each in (token, scale))
    else:
        token, scale = token.exp2().float().repeat(1, 5), scale.exp2().float()
    token, totals = token.transpose(0, 1), torch.tensor(totals)
    cuts = totals[:-1].tolist()
    parts = zip(a.tensor_split(cuts), b.tensor_split(cuts), strict=True)
    expected = torch.stack([left.T @ right for left, right in parts])
    options = {"group_list": totals, "split_item": 3, "group_type": 2, **F32}
    options |= {"scale": [scale], "per_token_scale": [token], **(GROUPED_MX if is_mx else {})}
    check(mode, "npu_grouped_matmul", expected, [x.T], [weight], **options)


@pytest.mark.parametrize("kind", [E4M3, E2M1])
def test_grouped_swiglu_to_mx(kind):
    (x, token, a), (weight, scale, b) = mx_operand(kind, ROWS, 64), mx_operand(kind, 4, 256, 64)
    options = {"x_dtype": code_of(kind), "weight_dtype": code_of(kind), "quant_dtype": kind}
    options |= {"dequant_mode": 2, "quant_mode": 2, "group_list_type": 1}
    options |= {"weight_scale_dtype": E8M0, "x_scale_dtype": E8M0}
    operands = x, [weight.mT], [(scale - 3).transpose(1, 2)], token - 3, torch.tensor(COUNTS)
    results = call("npu_grouped_matmul_swiglu_quant_v2", *operands, **options)
    gate, value = (by_group(a, b.mT) / 64).chunk(2, -1)
    assert_mx_near(results, (F.silu(gate) * value).bfloat16(), kind)
    assert results[1].dtype == torch.float8_e8m0fnu


def test_refusals():
    (x, token, _), (weight, scale, _) = mx_operand(E4M3, 3, 64), mx_operand(E4M3, 5, 64)
    matmul, good = torch_npu.npu_quant_matmul, scale.transpose(0, 1)
    options = {"pertoken_scale": token, **MX, **F32}
    assert_refused(r"`scale` has the shape \[5, 1, 2\]", matmul, x, weight.T, scale, **options)
    assert_refused("`x2` stands for 5 rows", matmul, x, weight, good, **options)
    assert_refused("`x1` has the dtype", matmul, x.view(torch.uint8), weight.T, good, **options)
    assert_refused("`bias`", matmul, x, weight.T, good, bias=torch.ones(4), **options)
    options = {"scale": [good[None]], **GROUPED, "group_list": torch.arange(4), **F32}
    assert_refused("4 entries", torch_npu.npu_grouped_matmul, [x], [weight.T[None]], **options)


def test_only_the_950_multiplies_float8():
    (x, _), (weight, _), scale = (
        random_codes(E4M3, ROWS, 8),
        random_codes(E4M3, 4, 8, 8),
        scales(4, 8),
    )
    with on_chip("A2"):
        assert_card_refuses("`x1`", torch_npu.npu_quant_matmul, x, weight[0], scale[0], **F32)
        options = {"scale": [scale], **GROUPED, **F32}
        assert_card_refuses("950", torch_npu.npu_grouped_matmul, [x], [weight], **options)
        matmul = torch_npu.npu_weight_quant_batchmatmul
        assert_card_refuses("950", matmul, torch.ones(1, 8).half(), weight[0], scale[0].half())


def test_grouped_int4_weight_with_an_offset(mode):
    x, levels, scale, offset = int8s(ROWS, 32), int4s(4, 32, 16), scales(4, 1, 16), scales(4, 1, 16)
    weight, token = levels.double() * scale, scales(ROWS)
    options = {"scale": [scale.view(torch.int32).long()], "offset": [offset], **GROUPED}
    options |= {"bias": [8 * weight.sum(1).float()], "per_token_scale": [token]}
    expected = by_group(x.double(), weight + offset) * token[:, None]
    with on_chip("A2"):
        check(
            mode,
            "npu_grouped_matmul",
            expected,
            [x],
            [pack(levels)],
            output_dtype=torch.half,
            **options,
        )


def test_convolution_of_hifloat8(mode):
    (x, a), (weight, b) = random_codes(HIF8, 1, 2, 5, 5), random_codes(HIF8, 3, 2, 3, 3)
    scale, options = scales(3), {"input_dtype": HIF8, "weight_dtype": HIF8, **F32}
    expected = F.conv2d(a, b, padding=1) * scale[:, None, None]
    check(mode, "npu_quant_conv2d", expected, x, weight, scale, [1, 1], [1, 1], [1, 1], **options)
