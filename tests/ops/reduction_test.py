import math

import pytest
import torch
import torch.nn.functional as F
from support import DTYPES, FLOATS, INTEGERS, check, loose, sample, with_gradients

DIMS = [0, 1, -1, (0, 2), (1, 2), ()]


def layouts(dtype):
    x = sample(5, 19, 67, dtype=dtype)
    return [x, x.permute(2, 0, 1), x[:, ::2, 1::3], x[:, :1].expand(5, 4, 67)]


@pytest.mark.parametrize("name", ["sum", "mean", "amax", "amin"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_along_dims(name, dtype, mode):
    if name == "mean" and dtype not in FLOATS:
        with pytest.raises(RuntimeError, match="floating point"):
            sample(3, dtype=dtype).npu().mean()
        return
    tolerances = loose(dtype) if dtype in FLOATS else {}

    def reduce(x):
        return [getattr(x, name)(dim, keepdim=keep) for dim in DIMS for keep in (False, True)]

    for x in layouts(dtype):
        check(reduce, x, op=f"aten::{name}", path=mode, exact=dtype, **tolerances)


def test_long_sums_stay_accurate(mode):
    x = torch.rand(1_000_003, 3)
    how = {"op": "aten::sum", "path": mode, "exact": torch.float32, "rtol": 2e-6, "atol": 0}
    check(lambda x: (x.sum(), x.sum(0), x.t().contiguous().sum(1)), x, **how)


def test_dtype_and_out(mode):
    x = sample(4, 30) * 9
    for dtype in (torch.int32, torch.float64, torch.bool):
        check(lambda x, dtype=dtype: x.sum(1, dtype=dtype), x, op="aten::sum", path=mode)
    out = torch.zeros(8, dtype=torch.float64)[::2]
    check(lambda x, out: torch.sum(x, 1, out=out), x, out, op="aten::sum", path=mode)


def test_scalars_and_empty_tensors(mode):
    check(lambda x: (x.sum(), x.sum(0), x.sum(-1, True)), sample(), op="aten::sum", path=mode)
    empty = torch.empty(3, 0)
    check(lambda x: (x.sum(), x.sum(1)), empty, op="aten::sum", path=mode)
    check(lambda x: x.mean(1), empty, op="aten::mean", path=mode)
    with pytest.raises(IndexError, match="non-zero size"):
        empty.npu().amax(1)


@pytest.mark.parametrize("name", ["max", "min"])
@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_extremes_and_their_positions(name, dtype, mode):
    function, position = getattr(torch, name), getattr(torch, f"arg{name}")
    for x in layouts(dtype):
        if dtype in FLOATS:
            x[2, 0, 3] = math.nan
        check(function, x, op=f"aten::{name}", path=mode)
        check(lambda x: tuple(function(x, 1, True)), x, op=f"aten::{name}", path="precompiled")
        check(lambda x: (position(x), position(x, 0)), x, op=f"aten::arg{name}", path="precompiled")


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_softmax(name, dtype, mode):
    how = {"op": f"aten::_{name}", "path": mode, "exact": dtype}
    for dim in range(3):
        function = with_gradients(lambda x, dim=dim: getattr(F, name)(x, dim))
        for x in layouts(dtype):
            check(function, x, **how, **loose(dtype))
    extreme = torch.tensor([[1e4, 1e4, -math.inf], [-math.inf] * 3, [0, math.nan, 1]]).to(dtype)
    check(lambda x: (getattr(F, name)(x, 1), getattr(F, name)(x[0, 0], 0)), extreme, **how)


def test_the_thread_count_changes_no_bit(mode):
    x, w = sample(2, 24, 90, 90).npu(), sample(20, 24, 3, 3).npu()
    results = []
    before = torch.get_num_threads()
    for threads in (1, 2, 5):
        torch.set_num_threads(threads)
        results.append([x.sum().cpu(), x.sum((0, 2)).cpu(), F.conv2d(x, w).softmax(1).cpu()])
    torch.set_num_threads(before)
    for result in results[1:]:
        torch.testing.assert_close(result, results[0], rtol=0, atol=0)


@pytest.mark.parametrize("name", ["all", "any"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_all_and_any(name, dtype, mode):
    x = torch.tensor([[0, 0, 0], [0, 0.5, 2], [1, 2, 9]]).to(dtype)
    function = getattr(torch, name)

    def reduce(x):
        return function(x), function(x, 1), function(x[:0]), function((x / x).isfinite(), 0, True)

    check(reduce, x, op=f"aten::{name}", path=mode)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(3, 40_001), (1301, 37), (2, 9, 1100)])
def test_the_first_extreme_of_long_rows_and_columns(shape, dtype):
    ties = (sample(*shape) * 2).round().to(dtype)
    spoiled = ties.clone()
    if dtype.is_floating_point:
        for value in (math.inf, -math.inf, math.nan, -math.nan):
            spoiled.view(-1)[torch.randint(ties.numel(), (9,))] = value
    least = torch.full(shape, -math.inf if dtype.is_floating_point else 0, dtype=dtype)
    zeros = ties * 0 if dtype.is_floating_point else least  # They have both signs.
    for x in (ties, spoiled, least, zeros, spoiled[..., ::3], spoiled.mT):
        for name in ("max", "min"):
            exactly = {"path": "precompiled", "rtol": 0, "atol": 0}
            find = getattr(torch, name)
            for dim in range(x.dim()):
                check(lambda *a, f=find: tuple(f(*a)), x, dim, op=f"aten::{name}", **exactly)
            if dtype != torch.bool:
                check(getattr(torch, f"arg{name}"), x, op=f"aten::arg{name}", **exactly)
