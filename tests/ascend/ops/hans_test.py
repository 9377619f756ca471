"""The vendor's lossless packing of floats."""

import pytest
import torch
from support import assert_ran, sample, to_npu
from vendor_support import CARD_FLOATS, assert_refused

import torch_npu  # noqa: F401

COUNT = 32768


def buffers(dtype, count=COUNT):
    sizes = {"mantissa": count - count // dtype.itemsize, "fixed": 1000, "var": count}
    parts = {name: torch.zeros(size, dtype=dtype) for name, size in sizes.items()}
    return parts | {"pdf": torch.ones(256, dtype=torch.int32)}


@pytest.mark.parametrize("dtype", CARD_FLOATS)
@pytest.mark.parametrize("statistic", [False, True])
def test_a_round_trip_keeps_every_bit(mode, dtype, statistic):
    x, parts = sample(COUNT, dtype=dtype), to_npu(buffers(dtype))
    x[:3] = torch.tensor([torch.nan, torch.inf, -0.0])
    torch.ops.npu.npu_hans_encode(x.npu(), statistic, **parts)
    assert_ran("npu::npu_hans_encode", "precompiled")
    top_bytes = x.view(torch.uint8).view(COUNT, -1)[:, -1]
    counts = top_bytes.bincount(minlength=256).tolist()
    assert parts["pdf"].tolist() == (counts if statistic else [1] * 256)
    out = torch.ops.npu.npu_hans_decode(**parts, out=torch.zeros_like(x).npu())
    assert torch.equal(out.cpu().view(torch.uint8), x.view(torch.uint8))


def test_small_buffers_are_refused():
    encode, parts = torch.ops.npu.npu_hans_encode, buffers(torch.float32)
    assert_refused("`mantissa` has", encode, sample(COUNT + 64), **parts)
    assert_refused("together need", encode, sample(COUNT), **parts | {"var": sample(1)})
