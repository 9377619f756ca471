"""The vendor's quantization operators."""

import pytest
import torch
import torch.nn.functional as F
from quantization_formula import (
    COUNTS,
    GROUP_OF_ROW,
    HALF,
    INT4,
    LEVELS,
    ONE,
    ROWS,
    TOTALS,
    assert_fails_on_device,
    assert_levels,
    call,
    check,
    check_levels,
    dynamic,
    int4s,
    int8s,
    pack,
    scales,
    swiglu,
    unpack,
)
from support import sample, to_npu
from vendor_support import CARD_FLOATS, HALVES, assert_refused, beyond_the_card

import torch_npu


def rms_norm(x, gamma, beta, eps=1e-6):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * gamma + beta


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(("dst_type", "bits"), [(None, 8), (INT4, 4), (torch_npu.int4, 4)])
def test_dynamic_quant(mode, dtype, dst_type, bits):
    x, smooth = sample(16, ROWS, dtype=dtype).T, sample(4, 16, dtype=dtype)
    greatest = 2 ** (bits - 1) - 1
    for factor, options in [
        (1, {}),
        (smooth[0], {"smooth_scales": smooth[0]}),
        (
            smooth[GROUP_OF_ROW],
            {"smooth_scales": smooth, "group_index": torch.tensor(TOTALS).int()},
        ),
    ]:
        y = x.double() * factor
        options = {"bits": bits, "dst_type": dst_type, **options}
        check_levels(mode, "npu_dynamic_quant", dynamic(y, greatest), x, **options)
        scale = (y.amax(-1) - y.amin(-1)) / (2**bits - 1)
        offset = greatest - y.amax(-1) / scale
        exact = (y / scale[:, None] + offset[:, None], scale, offset)
        check_levels(mode, "npu_dynamic_quant_asymmetric", exact, x, **options)


@beyond_the_card("`quant_mode`")
def test_dynamic_quant_per_channel_and_per_tensor(mode):
    x = sample(2, 5, 6, dtype=torch.float16)
    exact = dynamic(x.double(), dim=-2)
    check_levels(mode, "npu_dynamic_quant", exact, x, quant_mode="perchannel")
    levels, scale = dynamic(x.double().view(1, -1))
    check_levels(mode, "npu_dynamic_quant", (levels.view_as(x), scale), x, quant_mode="pertensor")


def test_a_row_of_zeros_stays_zero():
    levels, scale = call("npu_dynamic_quant", torch.zeros(2, 8).half())
    assert not levels.any()
    assert not scale.any()


@pytest.mark.parametrize("dtype", [*CARD_FLOATS, torch.float64])
def test_quantize(mode, dtype):
    x, scale, zero = sample(3, 4, 8, dtype=dtype), scales(4), int4s(4).int()
    exact = x.double() / scale[:, None] + zero[:, None]
    check_levels(mode, "npu_quantize", exact, x, scale, zero, torch.qint8)
    assert_levels(call("npu_quantize", x, scale, zero, torch.quint8), exact, 0, 255)
    assert_levels(call("npu_quantize", x, scale, zero, torch.int32), exact, -1e9, 1e9)

    factor, zero = sample(8, dtype=dtype) * 9, sample(8, dtype=dtype)
    exact = x.double() * factor + zero
    check_levels(mode, "npu_quantize", exact, x, factor, zero, torch.qint8, 0, False)
    check_levels(mode, "npu_quantize", exact, x, factor, zero, INT4, -1, False, bits=4)
    exact = x.double() * factor[:4, None]
    check_levels(mode, "npu_quantize", exact, x, factor[:4], None, torch.qint8, -2, False)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
@beyond_the_card("Only the 950")
def test_every_half_rounds_to_float8_as_in_pytorch(mode, dtype):
    x = torch.arange(-(2**15), 2**15).short().view(torch.float16)
    x = x[~x.isnan()].float()
    limit = torch.finfo(dtype).max
    y = call("npu_quantize", x, torch.ones(1), None, dtype)
    assert y.dtype == dtype
    assert torch.equal(y.view(torch.uint8), x.clamp(-limit, limit).to(dtype).view(torch.uint8))


def test_group_quant(mode):
    x, scale, offset = sample(ROWS, 8), sample(4, 8) * 30, sample(1)
    exact = x.double() * scale[GROUP_OF_ROW] + offset
    arguments = (exact, x, scale, torch.tensor(TOTALS))
    check_levels(mode, "npu_group_quant", *arguments, offset=offset)
    check_levels(mode, "npu_group_quant", *arguments, offset=offset, dst_dtype=INT4, bits=4)
    short = torch.tensor([1, 2, 3, 4])
    assert_fails_on_device("covers 4 rows", "npu_group_quant", x, scale, short)


def test_quantize_per_tensor_rounds_before_it_adds(mode):
    y = torch.zeros(4, dtype=torch.int8, device="npu")
    x, scale = torch.tensor([1, 3, 999, -999]).half(), torch.tensor([2.0]).half()
    torch_npu._npu_quantize_per_tensor(*to_npu((x, scale, torch.ones(1).char())), y)
    assert y.tolist() == [1, 3, 127, -128]


def test_int4pack_and_anti_quant(mode):
    levels, scale, offset = int4s(3, 16), sample(16), sample(16)
    assert torch.equal(call("npu_convert_weight_to_int4pack", levels.int()), pack(levels))
    exact = (levels.double() + offset) * scale
    check(mode, "npu_anti_quant", exact, levels, scale, offset=offset, dtypes=[torch.float16])
    options = {"offset": offset, "dst_dtype": torch.bfloat16, "src_dtype": INT4}
    check(mode, "npu_anti_quant", exact, pack(levels), scale, **options, dtypes=[torch.bfloat16])


def test_trans_quant_param():
    scale, offset = torch.tensor([1 + 3 / 4096]), torch.tensor([-1.2, 300])
    flagged = 1 << 46 | 0x3F800000
    expected = [flagged | 511 << 37, flagged | 255 << 37]
    assert call("npu_trans_quant_param", scale, offset).tolist() == expected
    assert call("npu_trans_quant_param", scale, round_mode=1).tolist() == [flagged + 0x2000]


FORMATS = {
    torch.float8_e4m3fn: torch.arange(127).byte().view(torch.float8_e4m3fn).double(),
    torch.float8_e5m2: torch.arange(124).byte().view(torch.float8_e5m2).double(),
    torch_npu.float4_e2m1fn_x2: torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6]).double(),
    torch_npu.float4_e1m2fn_x2: torch.arange(8).double() / 4,
}


@pytest.mark.parametrize("dst_type", FORMATS)
@pytest.mark.parametrize("axis", [-1, 0])
def test_dynamic_mx_quant(mode, dst_type, axis):
    values, is_float8 = FORMATS[dst_type], isinstance(dst_type, torch.dtype)
    x = sample(6, 70, dtype=torch.bfloat16) * 2.0 ** torch.arange(-9, 9, 3)[:, None].bfloat16()
    blocks = F.pad(x.double(), (0, 58)).view(6, 4, 32).abs().amax(-1)
    exponents = [blocks.log2().floor() - values[-1].log2().floor()]
    exponents += [(blocks / values[-1]).log2().ceil()] * is_float8
    for scale_alg, exponent in enumerate(exponents):
        options = {"axis": axis, "dst_type": dst_type, "scale_alg": scale_alg}
        y, scale = call("npu_dynamic_mx_quant", x.movedim(-1, axis), **options)
        assert scale.dtype == torch.uint8
        expected = (exponent + 127).clamp(min=0).view(6, 2, 2).byte()
        assert torch.equal(scale, expected if axis == -1 else expected.transpose(0, 1))
        if not is_float8:
            codes = unpack(y) & 15
            y = torch.cat([values, -values])[codes.long()]
        exact = x / exponent.exp2().repeat_interleave(32, -1)[:, :70]
        nearest = (exact.abs()[..., None] - values).abs().amin(-1)
        assert torch.equal((y.double().movedim(axis, -1) - exact).abs(), nearest)


@pytest.mark.parametrize(
    ("round_mode", "codes"),
    [("rint", [6, 0, 4, 12]), ("round", [6, 1, 5, 13]), ("floor", [6, 0, 4, 13])],
)
def test_float4_rounding(round_mode, codes):
    x = torch.tensor([4, 0.25, 2.5, -2.5]).half()
    y, _ = call("npu_dynamic_mx_quant", x, round_mode=round_mode)
    assert (unpack(y) & 15).tolist() == codes


def test_an_infinite_block_has_the_scale_nan():
    x = torch.tensor([1, torch.inf]).half()
    y, scale = call("npu_dynamic_mx_quant", x, dst_type=torch.float8_e4m3fn)
    assert y.float().isnan().all()
    assert scale.tolist() == [[255, 0]]


@pytest.mark.parametrize("left", [False, True])
def test_swiglu_quant(mode, left):
    x, smooth, offsets = sample(ROWS, 16), sample(4, 8) * 9, sample(4, 8)
    y = swiglu(x.double(), left) * smooth[GROUP_OF_ROW]
    options = {"smooth_scales": smooth, "activate_left": left}
    counts = {"group_index": torch.tensor(COUNTS).int(), "group_list_type": 1}
    exact = (y + offsets[GROUP_OF_ROW], torch.zeros(ROWS))
    check_levels(mode, "npu_swiglu_quant", exact, x, offsets=offsets, **options, **counts)
    options |= {"group_index": torch.tensor(TOTALS).int(), "quant_mode": 1}
    for bits, dst_type in [(8, torch.int8), (4, INT4)]:
        levels, scale = dynamic(y, 2 ** (bits - 1) - 1)
        exact = (levels, 1 / scale)
        check_levels(mode, "npu_swiglu_quant", exact, x, dst_type=dst_type, bits=bits, **options)


@pytest.mark.parametrize("swiglu_mode", [0, 1, 2])
def test_dequant_swiglu_quant(mode, swiglu_mode):
    x, weight_scale, token_scale = int8s(ROWS, 64).int(), scales(4, 64), sample(ROWS, 1)
    quant_scale, quant_offset = scales(4, 32), sample(4)
    z = x.double() * weight_scale[GROUP_OF_ROW] * token_scale
    gate, value = (z[:, ::2], z[:, 1::2]) if swiglu_mode == 1 else z.chunk(2, -1)
    gate, value = gate.clamp(max=1), value.clamp(-1, 1)
    y = swiglu(z) if swiglu_mode == 0 else gate * (1.702 * gate).sigmoid() * (value + 1)
    options = {
        "weight_scale": weight_scale,
        "activation_scale": token_scale,
        "quant_scale": quant_scale,
        "group_index": torch.tensor(COUNTS),
        "activate_left": True,
        "swiglu_mode": swiglu_mode,
        "clamp_limit": 1.0,
    }
    exact = dynamic(y * quant_scale[GROUP_OF_ROW])
    check_levels(mode, "npu_dequant_swiglu_quant", exact, x, quant_mode=1, **options)
    exact = (y / quant_scale[GROUP_OF_ROW] + quant_offset[GROUP_OF_ROW, None], torch.zeros(ROWS))
    check_levels(mode, "npu_dequant_swiglu_quant", exact, x, quant_offset=quant_offset, **options)


@pytest.mark.parametrize("dtype", HALVES)
def test_quantised_norms(mode, dtype):
    x1, x2 = sample(2, 2, 3, 8, dtype=dtype)
    gamma, beta, smooth = sample(3, 8, dtype=dtype)
    scale, zero = scales(8), int4s(8).int()
    total = x1.double() + x2
    y = rms_norm(total, gamma, beta)
    exact = (y / scale + zero, torch.zeros_like(y).char(), total)
    check_levels(mode, "npu_add_rms_norm_quant", exact, x1, x2, gamma, scale, zero, beta)
    arguments = (x1, x2, gamma, scale, None, beta, 1 / scale)
    assert_levels(call("npu_add_rms_norm_quant", *arguments, div_mode=False)[1], y / scale)

    levels, row_scale = dynamic(y * smooth)
    exact = (levels, torch.tensor(0).char(), total, row_scale, torch.tensor(0.0))
    name = "npu_add_rms_norm_dynamic_quant"
    check_levels(mode, name, exact, x1, x2, gamma, beta=beta, smooth_scale1=smooth)
    assert_levels(call(name, x1, x2, gamma, beta=beta, output_mask=[False, True])[1], dynamic(y)[0])

    output = torch.empty(x1.shape, dtype=torch.int8, device="npu")
    scale, zero = scales(1, dtype=dtype), int4s(1)
    torch_npu._npu_quant_rms_norm(*to_npu((x1, gamma[None], beta[None], scale, zero)), output)
    assert_levels(output.cpu(), rms_norm(x1.double(), gamma, beta, 1e-5) / scale + zero)


@pytest.mark.parametrize("indices", [[3, 0], [[2, 1], [0, 3]]])
def test_quant_scatter(mode, indices):
    cache, updates, scale = int8s(3, 2, 5, 8), sample(2, 2, 2, 8, dtype=torch.float16), scales(8)
    exact = cache.double()
    for i, index in enumerate(indices):
        batch, start = index if isinstance(index, list) else (i, index)
        exact[batch, :, start : start + 2] = updates[i].double() / scale
    arguments = (cache, torch.tensor(indices).int(), updates, scale)
    check_levels(mode, "npu_quant_scatter", exact, *arguments)
    on_device = to_npu(arguments)
    assert torch_npu.npu_quant_scatter_(*on_device) is on_device[0]
    assert_levels(on_device[0].cpu(), exact)
    assert_fails_on_device(
        "`indices`", "npu_quant_scatter", cache, arguments[1] + 1, updates, scale
    )


@pytest.mark.parametrize("with_offset", [False, True])
def test_ifmr(with_offset):
    data = sample(200)
    low, high = data.min().view(1), data.max().view(1)
    cumsum = data.histc(64).cumsum(0).int()
    scale, offset = call("npu_ifmr", data, low, high, cumsum, 1, 1, 0.5, 1.5, 0.25, with_offset)
    top = low + (high - low) * 63 / 64
    factors = torch.arange(0.5, 1.5, 0.25)[:, None]
    steps = (top * factors - low) / 255 if with_offset else top.max(-low) * factors / 127
    offsets = (-128 - (low / steps).round()) * with_offset
    restored = (((data / steps).round() + offsets).clamp(-128, 127) - offsets) * steps
    best = (restored - data).square().sum(1).argmin()
    torch.testing.assert_close((scale, offset), (steps[best], offsets[best]))


def test_empty_tensors():
    x = torch.ones(0, 8).half()
    assert call("npu_dynamic_quant", x, dst_type=INT4)[0].shape == (0, 1)
    assert call("npu_dynamic_mx_quant", x, axis=0)[1].shape == (0, 8, 2)


# Refusals


@pytest.mark.parametrize(
    ("message", "name", "arguments", "options"),
    [
        ("`input` has the dtype", "npu_dynamic_quant", [LEVELS], {}),
        ("multiple of 8", "npu_dynamic_quant", [HALF], {"dst_type": INT4}),
        ("`dst_type`.*int8, quint4x2", "npu_dynamic_quant", [HALF], {"dst_type": torch.half}),
        ("`smooth_scales`", "npu_dynamic_quant", [HALF], {"smooth_scales": HALF}),
        ("`scales` has the shape", "npu_quantize", [HALF, torch.ones(3), None, torch.qint8], {}),
        ("`block_size`", "npu_dynamic_mx_quant", [HALF], {"block_size": 0}),
        ("`round_mode`", "npu_dynamic_mx_quant", [HALF], {"round_mode": "ceil"}),
        ("`src_dtype`", "npu_anti_quant", [LEVELS, ONE], {"src_dtype": INT4}),
        ("`round_mode`", "npu_trans_quant_param", [ONE], {"round_mode": 2}),
        ("`bias` has the shape", "npu_dequant_swiglu_quant", [LEVELS.int()], {"bias": HALF}),
        ("`search_step`", "npu_ifmr", [ONE, ONE, ONE, ONE.int(), 1, 1, 0, 1, 0, True], {}),
    ],
)
def test_refusals(message, name, arguments, options):
    assert_refused(message, getattr(torch_npu, name), *arguments, **options)


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("npu_dynamic_mx_quant", [HALF], {"round_mode": "hybrid"}),
    ],
)
def test_absent_options_raise(name, arguments, options):
    function = getattr(torch_npu, name)
    assert_refused("does not implement", function, *arguments, error=NotImplementedError, **options)
