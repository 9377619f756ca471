"""Conversions to and from float8, HiFloat8, float4 and int4, bit for bit."""

import math

import pytest
import torch
from quantization_formula import HALF, call, unpack
from small_float_formula import BYTES, E1M2, E2M1, E4M3, E5M2, E8M0, HIF8, TABLES, decode, nearest
from vendor_support import assert_card_refuses, assert_refused, on_chip

import torch_npu

pytestmark = pytest.mark.usefixtures("on_950")


def hard_values(kind):
    """Returns the type's values, the ties between them, and the float32 on each side of those."""
    table = TABLES[kind]
    values = table[table.isfinite()].unique()
    points = torch.cat([values, (values[1:] + values[:-1]) / 2, values * 2.0**20]).float()
    ends = torch.tensor([math.inf, -math.inf])
    return torch.cat([points, *(points.nextafter(end) for end in ends), ends]).repeat(2)


@pytest.mark.parametrize("kind", TABLES)
def test_every_code_decodes(kind):
    y = call("npu_dtype_cast", BYTES, torch.float32, input_dtype=kind)
    torch.testing.assert_close(y.double(), decode(BYTES, kind), rtol=0, atol=0, equal_nan=True)


def test_every_scale_decodes():
    y = call("npu_dtype_cast", BYTES, torch.float32, input_dtype=E8M0)
    assert torch.equal(y[:255].double(), (torch.arange(255.0).double() - 127).exp2())
    assert y[255].isnan()


@pytest.mark.parametrize("kind", [E4M3, E5M2, HIF8])
def test_quantization_rounds_and_saturates(kind):
    x = torch.cat([hard_values(kind), torch.tensor([math.nan])])
    y = call("npu_quantize", x[None], torch.ones(1), None, kind)
    assert y.dtype == (torch.uint8 if kind == HIF8 else kind)
    values = decode(y[0], kind)
    assert torch.equal(values[:-1], nearest(x[:-1], kind))
    assert values[-1].isnan()


@pytest.mark.parametrize("kind", [E2M1, E1M2])
def test_cast_to_float4(kind):
    x = hard_values(kind)
    assert torch.equal(decode(call("npu_dtype_cast", x, kind), kind), nearest(x, kind))


def test_cast_to_hifloat8_overflows():
    x = torch.tensor([1, -1.0625, 40959, 40960, -math.inf, 2.0**-23, -(2.0**-24), math.nan])
    assert call("npu_dtype_cast", x, HIF8).tolist() == [8, 0x89, 0x6E, 0x6F, 0xEF, 1, 0, 0x80]


def test_cast_to_int4_and_float8():
    levels = torch.arange(-8, 8, dtype=torch.int32)
    assert torch.equal(unpack(call("npu_dtype_cast", levels, torch_npu.int4)).int(), levels)
    y = call("npu_dtype_cast", levels.half(), torch_npu.float8_e4m3fn)
    assert y.dtype == E4M3
    assert torch.equal(call("npu_dtype_cast", y, torch.half), levels.half())


@pytest.mark.parametrize(("kind", "limit"), [(HIF8, 0), (HIF8, 15), (E4M3, 0)])
def test_dynamic_quant_and_back(kind, limit):
    x = torch.randn(3, 40).half()
    x[1] = 0
    y, scale = call("npu_dynamic_quant", x, dst_type=kind, dst_type_max=limit)
    assert torch.equal(scale, x.float().abs().amax(1) / (limit or {HIF8: 32768, E4M3: 448}[kind]))
    values = nearest((x / scale[:, None]).nan_to_num(0), kind)
    assert torch.equal(decode(y, kind), values)
    back = call("npu_anti_quant", y, torch.ones(1) / 4, src_dtype=kind)
    assert torch.equal(back, (values / 4).half())


def test_refusals():
    cast = torch_npu.npu_dtype_cast
    assert_refused("multiple of 2", cast, HALF[:, :3], E2M1)
    assert_refused("needs one of 8 bits", cast, HALF, torch.float32, input_dtype=HIF8)
    with on_chip("A2"):
        assert_card_refuses("Only the 950", cast, HALF, HIF8)


@pytest.mark.parametrize(("round_mode", "values"), [(3, [3, -2]), (4, [2, -2])])
def test_directed_rounding(round_mode, values):
    x = torch.tensor([[32, 32, 2.25, -2.75]]).half()
    options = {"quant_scale": torch.tensor([32.0]), "dst_type": E2M1, "round_mode": round_mode}
    y, _ = call("npu_dequant_swiglu_quant", x, activate_left=True, **options)
    assert decode(y, E2M1).tolist() == [values]


@pytest.mark.parametrize("kind", [E4M3, HIF8])
def test_scatter_into_a_cache(kind):
    cache = torch.zeros(2, 3, 16, dtype=torch.uint8 if kind == HIF8 else kind)
    updates, starts = torch.randn(2, 1, 16).half(), torch.tensor([2, 0], dtype=torch.int32)
    options = {"dst_type": kind, "round_mode": "round" if kind == HIF8 else "rint"}
    y = call("npu_quant_scatter", cache, starts, updates, torch.full((16,), 0.25), **options)
    expected = torch.zeros(2, 3, 16).double()
    expected[[0, 1], starts] = nearest(updates[:, 0] * 4, kind)
    assert torch.equal(decode(y, kind), expected)
