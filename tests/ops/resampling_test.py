import math

import pytest
import torch
import torch.nn.functional as F
from support import (
    DTYPES,
    FLOATS,
    cast_floats,
    check,
    loose,
    sample,
    to_cpu,
    to_npu,
    with_gradients,
)

FORMATS = {3: torch.contiguous_format, 4: torch.channels_last, 5: torch.channels_last_3d}
SMOOTH = {
    "upsample_linear1d": {"mode": "linear"},
    "upsample_bilinear2d": {"mode": "bilinear"},
    "upsample_trilinear3d": {"mode": "trilinear"},
    "upsample_bicubic2d": {"mode": "bicubic"},
    "_upsample_bilinear2d_aa": {"mode": "bilinear", "antialias": True},
    "_upsample_bicubic2d_aa": {"mode": "bicubic", "antialias": True},
}
MODES = {
    **SMOOTH,
    **{f"upsample_nearest{n}d": {"mode": "nearest"} for n in (1, 2, 3)},
    **{f"_upsample_nearest_exact{n}d": {"mode": "nearest-exact"} for n in (1, 2, 3)},
}
if hasattr(torch.ops.aten, "_upsample_lanczos2d_aa"):
    MODES["_upsample_lanczos2d_aa"] = {"mode": "lanczos", "antialias": True}


def dims_of(op):
    return int(op.removesuffix("_aa")[-2])


def layouts(dims, dtype=torch.float32):
    """With few and many lanes, gaps, repeats and an empty batch."""
    x = sample(2, 9, *(4, 5, 13)[-dims:], dtype=dtype)
    last = x.contiguous(memory_format=FORMATS[x.dim()])
    return [x, last, last[:, :3], x.mT, x[..., :1].expand_as(x), x[:0]]


def check_resize(op, x, **options):
    def resize(x):
        return F.interpolate(x, **MODES[op], **options)

    how = {"path": "precompiled", "exact": x.dtype, **loose(x.dtype)}
    check(with_gradients(resize), x, op=f"aten::{op}_backward", **how)
    if x.numel() > 0:
        assert resize(x.npu()).is_contiguous() == resize(x.double()).is_contiguous()


@pytest.mark.parametrize("op", MODES)
def test_interpolate(op, mode):
    dims = dims_of(op)
    for x in layouts(dims):
        check_resize(op, x, size=(7, 3, 29)[-dims:])
        check_resize(op, x, scale_factor=(0.6, 1.7, 0.4)[-dims:])


@pytest.mark.parametrize("op", SMOOTH)
@pytest.mark.parametrize("dtype", FLOATS)
def test_interpolate_with_aligned_corners(op, dtype):
    dims = dims_of(op)
    for size in ((7, 3, 29), (1, 5, 1)):
        check_resize(op, layouts(dims, dtype)[0], size=size[-dims:], align_corners=True)


@pytest.mark.parametrize("op", [op for op in MODES if dims_of(op) == 2])
def test_large_images_and_bytes_match_the_cpu(op):
    for size in ((150, 333), (41, 30), (97, 64)):

        def resize(x, size=size):
            return F.interpolate(x, size, **MODES[op])

        check(resize, sample(2, 3, 97, 211), op=f"aten::{op}", path="precompiled")
        check(
            resize, sample(1, 3, 97, 211, dtype=torch.uint8), op=f"aten::{op}", path="precompiled"
        )
    check_resize(op, sample(2, 3, 64, 64), scale_factor=2)


def test_a_nan_spreads_only_to_its_neighbours():
    x = sample(1, 1, 6, 6)
    x[..., 2, 3] = math.nan
    check(
        lambda x: F.interpolate(x, (6, 11), mode="bilinear"),
        x,
        op="aten::upsample_bilinear2d",
        path="precompiled",
    )


@pytest.mark.parametrize(
    ("dims", "method"),
    [(2, "bilinear"), (2, "nearest"), (2, "bicubic"), (3, "bilinear"), (3, "nearest")],
)
@pytest.mark.parametrize("outside", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_grid_sample(dims, method, outside, align_corners):
    gradients = with_gradients(
        lambda x, grid: F.grid_sample(x, grid, method, outside, align_corners)
    )
    how = {"op": f"aten::grid_sampler_{dims}d_backward", "path": "precompiled"}
    for x in [*layouts(dims, torch.float64), sample(1, 2, *[1] * dims, dtype=torch.float64)]:
        grid = sample(len(x), dims, *(2, 7, 11)[-dims:], dtype=x.dtype).movedim(1, -1) * 1.5
        check(gradients, x, grid, **how)


@pytest.mark.parametrize("dtype", FLOATS)
def test_grid_sample_on_threads(dtype, mode):
    gradients = with_gradients(lambda x, grid: F.grid_sample(x, grid, align_corners=False))
    x, grid = sample(2, 19, 8, 16, dtype=dtype), sample(2, 30, 31, 2, dtype=dtype)
    check(
        gradients,
        x,
        grid,
        op="aten::grid_sampler_2d_backward",
        path="precompiled",
        exact=dtype,
        **loose(dtype),
    )


@pytest.mark.parametrize("method", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("outside", ["zeros", "border", "reflection"])
def test_wild_grid_points_stay_inside_the_image(method, outside):
    wild = torch.tensor([math.nan, math.inf, -math.inf, 1e30, -1e30, 0])
    grid = torch.cartesian_prod(wild, wild)[None, None].npu()
    x = torch.ones(1, 1, 5, 5).npu().requires_grad_()
    y = F.grid_sample(x, grid, method, outside, align_corners=True)
    y.backward(torch.ones_like(y))
    assert set(y.detach().cpu().nan_to_num().flatten().tolist()) <= {0, 1}


@pytest.mark.parametrize("dtype", DTYPES)
def test_channel_shuffle(dtype):
    for x in layouts(2, dtype)[:5]:
        check(lambda x: F.channel_shuffle(x, 3), x, op="aten::channel_shuffle", path="precompiled")


ERRORS = {
    "sizes should be greater than 0": lambda x: F.interpolate(x, (0, 2)),
    "Non-empty 4D": lambda x: F.interpolate(x[:, :0], 2, mode="bilinear"),
    "overflow": lambda x: F.interpolate(x, 2**40, mode="bicubic"),
    "not implemented for": lambda x: F.interpolate(x.long(), 2),
    "grad_output of shape": lambda x: torch.ops.aten.upsample_nearest2d_backward(
        x, [4, 5], x.shape
    ),
    "size 2 in last dimension": lambda x: torch.grid_sampler_2d(x, x, 0, 0, False),
    "unknown interpolation mode 7": lambda x: torch.grid_sampler_2d(x, x[..., :2], 7, 0, False),
    "divisible by groups": lambda x: F.channel_shuffle(x, 3),
}


@pytest.mark.parametrize("message", ERRORS)
def test_errors(message):
    with pytest.raises(RuntimeError, match=message):
        ERRORS[message](torch.ones(1, 2, 4, 4).npu())


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("size", [(13, 1206), (5, 281), (3, 2)])
@pytest.mark.parametrize("op", ["upsample_bilinear2d", "upsample_nearest2d"])
def test_long_rows_keep_a_nan_to_its_neighbors(op, size, dtype):
    def resize(x):
        return F.interpolate(x, size, **MODES[op])

    x = sample(1, 19, 7, 603, dtype=dtype)
    x[0, 1, 2, 255] = math.nan
    last = x.contiguous(memory_format=torch.channels_last)
    # In fp32 the positions of distant pixels are rounded, so float64 is no reference.
    wide = torch.promote_types(dtype, torch.float32)
    for image in (x, last, last[:, :3]):
        actual = to_cpu(with_gradients(resize)(to_npu(image)))
        expected = cast_floats(with_gradients(resize)(image.to(wide)), dtype)
        torch.testing.assert_close(actual, expected, equal_nan=True, **loose(dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("channels", [3, 7, 37])
@pytest.mark.parametrize("sizes", [(9, 11), (2, 3), (3, 4, 5)])
def test_sampled_channels_stay_apart(sizes, channels, dtype):
    def sample_grid(x, grid):
        return F.grid_sample(x, grid, align_corners=False)

    x = sample(2, channels, *sizes, dtype=dtype)
    x[1, -1].view(-1)[4] = math.nan
    grid = sample(2, *(3, 5, 23)[-len(sizes) :], len(sizes), dtype=dtype) / 2
    how = {"op": f"aten::grid_sampler_{len(sizes)}d_backward", "path": "precompiled"}
    for image in (x, x.contiguous(memory_format=FORMATS[x.dim()])):
        check(with_gradients(sample_grid), image, grid, **how, **loose(dtype))
