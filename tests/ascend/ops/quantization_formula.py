"""Makes quantized operands, and checks quantized results against exact values."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from support import to_cpu, to_npu
from vendor_support import check_formula

import torch_npu

INT4 = torch.quint4x2
COUNTS = [2, 0, 4, 1]
TOTALS = list(itertools.accumulate(COUNTS))
GROUP_OF_ROW = torch.arange(4).repeat_interleave(torch.tensor(COUNTS))
ROWS = TOTALS[-1]
HALF, LEVELS, ONE = torch.ones(4, 4).half(), torch.ones(4, 4).char(), torch.ones(1)


def int8s(*shape):
    return torch.randint(-128, 128, shape, dtype=torch.int8)


def int4s(*shape):
    return torch.randint(-8, 8, shape, dtype=torch.int8)


def scales(*shape, dtype=torch.float32):
    """Returns scales with so few mantissa bits that the packed int64 format keeps them exact."""
    return (torch.randint(32, 128, shape) / 4096).to(dtype)


def pack(levels):
    return (levels[..., ::2] & 15 | levels[..., 1::2] << 4).contiguous().view(torch.int32)


def unpack(words):
    pairs = words.view(torch.int8)
    return torch.stack([pairs << 4 >> 4, pairs >> 4], -1).flatten(-2)


def dynamic(x, greatest=127, dim=-1):
    scale = x.abs().amax(dim, keepdim=True) / greatest
    return x / scale, scale.squeeze(dim)


def swiglu(x, left=True):
    a, b = x.chunk(2, -1)
    return F.silu(a) * b if left else a * F.silu(b)


def call(name, *arguments, **options):
    arguments, options = to_npu((arguments, options))
    return to_cpu(getattr(torch_npu, name)(*arguments, **options))


def check(mode, name, expected, *arguments, dtypes=None, error=None, meta=True, **options):
    """Compares the results with `expected`, whose floats are float64, and returns them."""
    return check_formula(
        lambda arguments, options: getattr(torch_npu, name)(*arguments, **options),
        lambda *_: expected,
        arguments,
        options,
        op=f"npu::{name}",
        path=mode,
        dtypes=dtypes,
        error=error,
        meta=meta,
    )


def assert_levels(levels, exact, least=-128, greatest=127, slack=1e-3):
    """Asserts that each value is the nearest integer. Near a tie, either neighbour passes."""
    assert levels.shape == exact.shape
    assert (levels.double() - exact.clamp(least, greatest)).abs().max() <= 0.5 + slack


def check_levels(mode, name, exact, *arguments, bits=8, **options):
    """Checks the first result with `assert_levels`, and the others with `check`."""
    first, *others = exact if isinstance(exact, tuple) else (exact,)
    results = call(name, *arguments, **options)
    levels = results[0] if others else results
    limit = 2 ** (bits - 1)
    assert_levels(unpack(levels) if bits == 4 else levels, first, -limit, limit - 1)
    check(mode, name, (levels, *others), *arguments, **options)


def assert_fails_on_device(message, name, *arguments, **options):
    with pytest.raises((RuntimeError, IndexError), match=message):
        call(name, *arguments, **options)
