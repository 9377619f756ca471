import math

import pytest
import torch
from support import DTYPES, FLOATS, check, loose, sample, with_gradients


def layouts(dtype):
    x = sample(3, 9, 300, dtype=dtype)
    yield from ((x, dim) for dim in (0, 1))
    yield from ((x.permute(2, 0, 1)[::2], -1), (x[:, :1].expand(3, 4, 300), 1))
    yield from ((x[0, 0, 0], 0), (x[:, :0], 1), (x[:, :0], 2))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["cumsum", "cumprod"])
def test_sums_and_products(name, dtype):
    how = {"exact": dtype, **loose(dtype)} if dtype.is_floating_point else {}
    for x, dim in layouts(dtype):
        check(getattr(torch, name), x, dim, op=f"aten::{name}", path="precompiled", **how)


def test_dtypes_and_forms():
    how = {"op": "aten::cumsum", "path": "precompiled"}
    x = sample(40, 9) * 9
    check(lambda x: x.cumsum(0, dtype=torch.int8), x, **how)
    check(lambda x: torch.cumsum(x, 0, out=x.new_empty(9, 40, dtype=torch.int32).t()), x, **how)
    check(lambda x: x.clone().t().cumsum_(0), x, op="aten::cumsum_", path="precompiled")
    with pytest.raises(IndexError, match="Dimension out of range"):
        x.npu().cumsum(2)


def test_long_lines_keep_their_digits():
    for x, dim in [(torch.rand(3, 100000), 1), (torch.rand(100000, 3), 0)]:
        check(torch.cumsum, x, dim, op="aten::cumsum", path="precompiled", exact=torch.float32)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["cummax", "cummin"])
def test_extrema(name, dtype):
    scan = getattr(torch, name)
    for x, dim in layouts(dtype):
        torch.testing.assert_close(scan(x.npu(), dim), scan(x, dim), check_device=False)
    x = torch.tensor([1, 1, -math.inf, math.inf, math.nan, 2, math.nan])
    check(lambda x: tuple(scan(x, 0)), x, op=f"aten::_{name}_helper", path="precompiled")


@pytest.mark.parametrize("dtype", FLOATS)
def test_logcumsumexp(dtype):
    how = {"op": "aten::_logcumsumexp", "path": "precompiled", "exact": dtype, **loose(dtype)}
    extremes = torch.tensor([-math.inf, -math.inf, 1, 900, math.inf, math.inf, math.nan, 1])
    for x, dim in [*layouts(dtype), (extremes.to(dtype), 0)]:
        check(torch.logcumsumexp, x, dim, **how)


@pytest.mark.parametrize("name", ["cumsum", "cumprod"])
def test_gradients(name):
    function = with_gradients(lambda x: getattr(torch, name)(x, 1))
    check(function, sample(4, 6, dtype=torch.float64), op=f"aten::{name}", path="precompiled")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(37, 301), (4, 5), (3, 19, 263)])
@pytest.mark.parametrize("name", ["cumsum", "cumprod"])
def test_lines_that_share_a_vector_stay_apart(name, shape, dtype):
    x = (1 + sample(*shape) / 50).to(dtype)
    x[..., 2, 3], x[..., -1, -2] = math.nan, math.inf
    how = {"path": "precompiled", "exact": dtype}
    for dim in (-1, -2):
        check(getattr(torch, name), x, dim, op=f"aten::{name}", **how)
        in_place = getattr(torch.Tensor, f"{name}_")
        check(in_place, x.clone(), dim, op=f"aten::{name}_", **how)
