import math

import pytest
import torch
from support import DTYPES, FLOATS, INTEGERS, check, sample, to_npu

NUMBERS = [*FLOATS, *INTEGERS]


def check_plain(function, *arguments, op):
    def as_tuple(*arguments):
        result = function(*arguments)
        return tuple(result) if isinstance(result, tuple) else result

    check(as_tuple, *arguments, op=f"aten::{op}", path="precompiled", rtol=0, atol=0)


def awkward(*shape, dtype):
    """With the dtype's extremes and, for floats, NaNs and zeros of both signs."""
    x = sample(*shape, dtype=dtype)
    if dtype.is_floating_point:
        special = [math.nan, 0.0, math.inf, -0.0, -math.nan, -math.inf]
    else:
        special = [] if dtype == torch.bool else [torch.iinfo(dtype).max, torch.iinfo(dtype).min]
    x.view(-1)[3 : 3 + len(special)] = torch.tensor(special, dtype=dtype)
    return x


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("descending", [False, True])
def test_sort(descending, dtype, mode):
    def sort(x, dim):
        return x.sort(stable=True, dim=dim, descending=descending)

    x = awkward(5, 700, dtype=dtype)
    for view, dim in [(x, 1), (x, 0), (x.t()[::2], 0), (x[0, 0], 0), (x[:, :0], 1)]:
        check_plain(sort, view, dim, op="sort")


@pytest.mark.parametrize("shape", [(70_000,), (300, 300)])
def test_sort_on_threads(shape):
    check_plain(lambda x: x.sort(stable=True), awkward(*shape, dtype=torch.float32), op="sort")


@pytest.mark.parametrize("k", [1, 7, 40, 600, 1000])
@pytest.mark.parametrize("largest", [False, True])
def test_topk_is_the_start_of_a_stable_sort(largest, k):
    x = torch.stack([awkward(1000, dtype=torch.float32).mul(9).round(), torch.arange(1000.0)])
    expected = x.sort(stable=True, descending=largest).indices[:, :k]
    assert torch.equal(x.npu().topk(k, largest=largest).indices.cpu(), expected)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_order_statistics(dtype, mode):
    x = awkward(4, 90, dtype=dtype)
    for dim, keepdim in [(0, True), (1, False)]:
        check_plain(torch.median, x, dim, keepdim, op="median")
        check_plain(lambda *a: torch.nanmedian(*a).values, x, dim, keepdim, op="nanmedian")
        check_plain(lambda *a: torch.kthvalue(*a).values, x, 3, dim, keepdim, op="kthvalue")
    check_plain(torch.median, x.t(), op="median")
    check_plain(torch.nanmedian, x.t(), op="nanmedian")
    check_plain(torch.mode, torch.randint(4, (9, 12)).to(dtype), op="mode")


@pytest.mark.parametrize("dtype", DTYPES)
def test_unique(dtype, mode):
    x = torch.randint(3, (30, 2)).to(dtype).t()
    for view in (x, x[0, 0], x[:, :0]):
        check_plain(torch._unique, view, True, True, op="_unique")
        check_plain(torch.unique, view, True, True, True, op="_unique2")
        check_plain(torch.unique_consecutive, view, True, True, op="unique_consecutive")
    check_plain(torch.unique, x[:, :0], True, True, True, 1, op="unique_dim")
    check_plain(torch.unique_consecutive, x, True, True, 1, op="unique_consecutive")


def test_each_nan_is_unique():
    x = torch.tensor([math.nan, 0.0, 1, math.nan, -0.0])
    check_plain(lambda x: x.unique(return_counts=True), x, op="_unique2")


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("right", [False, True])
def test_searching(right, dtype, mode):
    x, values = sample(3, 20, dtype=dtype), awkward(3, 40, dtype=dtype)
    ordered, sorter = x.sort()

    def search(sequence, values, sorter=None):
        return torch.searchsorted(sequence, values, right=right, sorter=sorter, out_int32=right)

    check_plain(search, ordered, values, op="searchsorted")
    check_plain(search, x, values, sorter, op="searchsorted")
    check_plain(search, ordered[0, :0], values, op="searchsorted")
    check_plain(lambda *a: torch.bucketize(*a, right=right), x.float(), ordered[0], op="bucketize")
    check_plain(lambda *a: torch.isin(*a, invert=right), values.t(), values[0], op="isin")
    for function in (search, torch.isin):
        assert torch.equal(function(ordered[0].npu(), 0.5).cpu(), function(ordered[0], 0.5))


def test_counting(mode):
    x = torch.randint(9, (200,), dtype=torch.uint8)[::2]
    for weights in (None, sample(100), sample(100, dtype=torch.int32)):
        check(torch.bincount, x, weights, 12, op="aten::bincount", path=mode)
    check_plain(torch.histc, sample(30, 40).t(), 7, op="histc")
    check_plain(torch.histc, awkward(99, dtype=torch.float64), 5, -1, 2, op="histc")
    check_plain(torch.histc, torch.ones(3), 4, op="histc")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.bincount(), "-5"),
        (lambda x: x.kthvalue(3).values, "out of range"),
        (lambda x: torch.searchsorted(x, x, sorter=x), "-5"),
        (lambda x: (x / 0).histc(), "not finite"),
    ],
)
def test_errors(function, message):
    with pytest.raises(RuntimeError, match=message):
        function(to_npu(torch.tensor([1, -5]))).cpu()


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize(("length", "k"), [(64, 4), (1001, 1), (1001, 17), (20_011, 512)])
@pytest.mark.parametrize("largest", [True, False])
def test_topk_of_long_rows_is_the_start_of_a_stable_sort(length, k, largest, dtype):
    x = awkward(5, length, dtype=dtype)
    x[1] = 7
    x[2] = x[2].sort().values
    x[3] = x[3].sort(descending=True).values
    values, indices = x.npu().topk(k, largest=largest)
    expected = [part[:, :k] for part in x.sort(stable=True, descending=largest)]
    actual = [values.cpu(), indices.cpu()]
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [*INTEGERS, torch.bool])
@pytest.mark.parametrize("inverse", [True, False])
@pytest.mark.parametrize("counts", [True, False])
def test_unique_integers_of_a_narrow_range(inverse, counts, dtype):
    x = sample(7, 143, dtype=dtype)
    x[x == 5] = 0
    options = {"return_inverse": inverse, "return_counts": counts}
    check_plain(lambda x: x.unique(**options), x, op="_unique2")
    check_plain(lambda x: x.unique_consecutive(**options), x, op="unique_consecutive")
