import math

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, INTEGERS, check, loose, sample, to_cpu, to_npu, with_gradients

aten = torch.ops.aten
FORMATS = {2: torch.channels_last, 3: torch.channels_last_3d}
WINDOWS = [
    {"kernel_size": 2},
    {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True},
    {"kernel_size": 3, "stride": 1, "padding": 1},
]


def layouts(dims, dtype=torch.float32):
    """With few and many lanes, gaps, repeats, no batch and an empty one."""
    x = sample(2, 11, *(4, 5, 23)[-dims:], dtype=dtype)
    last = x.contiguous(memory_format=FORMATS[dims])
    return [x, last, last[:, :3], x[1].mT, x[..., :1].expand_as(x), x[:0]]


def check_both_ways(function, x, op):
    exact = {"exact": x.dtype, **loose(x.dtype)}
    check(with_gradients(function), x, op=f"aten::{op}_backward", path="precompiled", **exact)
    if x.numel() > 0:
        assert function(x.npu()).stride() == function(x.double()).stride()


def with_ties(x):
    x = x.round()
    x[..., :2, :7] = -math.inf
    x[..., 3:5, 3::6] = math.nan
    return x


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("options", [*WINDOWS, {"kernel_size": 2, "dilation": 2, "padding": 1}])
def test_max_pool(dims, options, mode):
    op = f"max_pool{dims}d_with_indices"
    pool = getattr(F, op)
    for x in layouts(dims):
        # In three dimensions with channels last, the CPU misplaces the maximum of all -inf.
        ties = with_ties(x)
        expected = pool(ties.contiguous(), **options)
        torch.testing.assert_close(to_cpu(pool(to_npu(ties), **options)), expected, equal_nan=True)
        check_both_ways(lambda x: pool(x, **options)[0], x, op)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_max_pool_is_exact_in_every_dtype(dtype):
    for x in layouts(2, dtype)[:2]:
        check(
            lambda x: F.max_pool2d_with_indices(x, 3, 2, 1),
            x,
            op="aten::max_pool2d_with_indices",
            path="precompiled",
            rtol=0,
            atol=0,
        )


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("options", WINDOWS)
@pytest.mark.parametrize("divisor", [{}, {"count_include_pad": False}, {"divisor_override": -3}])
def test_avg_pool(dims, options, divisor):
    op = f"avg_pool{dims}d"
    for x in layouts(dims):
        check_both_ways(lambda x: getattr(F, op)(x, **options, **divisor), x, op)


def test_avg_pool_of_integers_truncates():
    x = sample(2, 3, 8, 9, dtype=torch.int64)
    check(lambda x: F.avg_pool2d(x, 3, 2, 1), x, op="aten::avg_pool2d", path="precompiled")


def test_avg_pool_keeps_a_constant_exactly():
    assert F.avg_pool2d(torch.ones(1, 9, 9).npu(), 7, 1).cpu().eq(1).all()


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("size", [(3, 2, 10), (5, 7, 30)])
def test_adaptive_pool(dims, dtype, size, mode):
    mean, most = f"_adaptive_avg_pool{dims}d", f"adaptive_max_pool{dims}d"
    for x in layouts(dims, dtype)[:4]:
        check_both_ways(lambda x: getattr(aten, mean)(x, size[-dims:]), x, mean)
        check_both_ways(lambda x: getattr(aten, most)(x, size[-dims:])[0], x, most)


@pytest.mark.parametrize("dims", [2, 3])
def test_adaptive_avg_pool_out(dims):
    op = getattr(aten, f"adaptive_avg_pool{dims}d").out
    check(
        lambda x: op(x, [3] * dims, out=x.new_empty(0)),
        layouts(dims)[0],
        op=f"aten::adaptive_avg_pool{dims}d",
        path="precompiled",
    )


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("dtype", FLOATS)
def test_fractional_max_pool(dims, dtype):
    op = f"fractional_max_pool{dims}d"
    samples = (torch.rand(2, 11, dims) * 0.9).to(dtype)

    def pool(x):
        return getattr(aten, op)(x, [2] * dims, (2, 3, 13)[-dims:], samples.to(x.device))

    for x in layouts(dims, dtype)[:2]:
        check(pool, x, op=f"aten::{op}", path="precompiled")
        check(
            with_gradients(lambda x: pool(x)[0]),
            x,
            op=f"aten::{op}_backward",
            path="precompiled",
            **loose(dtype),
        )


@pytest.mark.parametrize("dims", [2, 3])
def test_max_unpool(dims):
    op = f"max_unpool{dims}d"
    for x in layouts(dims):
        pooled = getattr(F, f"max_pool{dims}d_with_indices")(x, 2)
        check(
            lambda *pooled, size=x.shape[-dims:]: getattr(F, op)(*pooled, 2, output_size=size),
            *pooled,
            op=f"aten::{op}",
            path="precompiled",
        )


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_pooling_on_threads(memory_format):
    x = sample(3, 9, 61, 67).contiguous(memory_format=memory_format)
    check_both_ways(lambda x: F.max_pool2d(x, 3, 2, 1), x, "max_pool2d_with_indices")
    check_both_ways(lambda x: F.avg_pool2d(x, 3, 2, 1), x, "avg_pool2d")


def test_a_huge_window_costs_only_what_it_covers():
    x = sample(1, 3, 3)
    assert F.max_pool2d(x.npu(), 2**31 - 1, padding=2**30 - 1).item() == x.max()


@pytest.mark.parametrize("index", [-2, 16, 2**40])
def test_bad_indices_are_named(index):
    x, grad = torch.ones(1, 4, 4).npu(), torch.ones(1, 2, 2).npu()
    indices = torch.full((1, 2, 2), index).npu()
    with pytest.raises(IndexError, match=f"index {index} is out of bounds"):
        aten.adaptive_max_pool2d_backward(grad, x, indices).cpu()
    with pytest.raises(RuntimeError, match=f"invalid max index: {index}"):
        F.max_unpool2d(grad, indices, 2).cpu()


ERRORS = {
    "pad must be non-negative": lambda x: F.avg_pool2d(x, 2, padding=-1),
    "at most half": lambda x: F.max_pool3d(x, 2, padding=2),
    "divisor must be not zero": lambda x: F.avg_pool2d(x, 2, divisor_override=0),
    "smaller than kernel size": lambda x: F.avg_pool3d(x, 3, padding=1),
    "Expected 3D or 4D": lambda x: F.adaptive_max_pool2d(x[:, :0], 2),
    "negative dimension": lambda x: F.adaptive_max_pool2d(x, -1),
    "overflow": lambda x: F.adaptive_avg_pool2d(x, 2**40),
    "too large relative": lambda x: aten.fractional_max_pool2d(x, 2, 4, x[..., 0, :2]),
    "finite, but got inf": lambda x: aten.fractional_max_pool2d(x, 2, 2, x[..., 0, :2] / 0)[
        0
    ].cpu(),
    "shape of indices": lambda x: F.max_unpool2d(x, x.long()[..., 1:], 2),
}


@pytest.mark.parametrize("message", ERRORS)
def test_errors(message):
    with pytest.raises(RuntimeError, match=message):
        ERRORS[message](torch.full((1, 2, 4, 4), 7.0).npu())


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("channels", [5, 37])
def test_small_planes_that_share_a_vector_stay_apart(channels, dtype):
    x = sample(1, channels, 9, 7, dtype=dtype).round()
    x[0, 1, 2:4, 3], x[0, -1], x[0, 3, 0] = math.nan, -math.inf, math.inf
    exactly = {"path": "precompiled", "rtol": 0, "atol": 0}
    for image in (x, x.contiguous(memory_format=torch.channels_last)):
        for pool, arguments in [
            (aten.max_pool2d_with_indices, (3, 2, 1)),
            (aten.adaptive_max_pool2d, ([2, 3],)),
        ]:
            check(pool, image, *arguments, op=f"aten::{pool.__name__}", **exactly)


def test_a_wide_sliding_mean():
    x = sample(1, 2, 1, 3001)
    x[0, 0, 0, 5] = math.nan
    check_both_ways(lambda x: F.avg_pool2d(x, (1, 700), 1, (0, 99)), x, "avg_pool2d")
