"""torchvision's operators, against its CPU kernels."""

import functools
import math

import pytest
import torch
from support import (
    FLOATS,
    assert_ran,
    cast_floats,
    check,
    loose,
    sample,
    to_cpu,
    to_npu,
    with_gradients,
)
from torchvision import ops

import cardless

POOLINGS = {
    "roi_align": {},
    "roi_align aligned": {"aligned": True},
    "roi_align sampled": {"sampling_ratio": 2, "aligned": True},
    "ps_roi_align": {},
    "ps_roi_align sampled": {"sampling_ratio": 3},
    "roi_pool": {},
    "ps_roi_pool": {},
}
NAMES = ["roi_align", "ps_roi_align", "roi_pool", "ps_roi_pool"]
LAYOUTS = {
    "contiguous": lambda x: x,
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "gaps": lambda x: x.repeat_interleave(2, -1)[..., ::2],
}


def boxes(count, extent=20.0):
    corners = torch.rand(count, 2) * extent
    return torch.cat([corners, corners + torch.rand(count, 2) * extent / 2], 1)


def regions(count):
    """In two images. Some stick out, are whole numbers, have no area or are the wrong way round."""
    corners = boxes(count, 30) - 4
    corners[::2] = corners[::2].round()
    corners[::7, 2:] = corners[::7, :2]
    corners[::9] = corners[::9].roll(2, 1)
    return torch.cat([torch.randint(2, (count, 1)), corners], 1)


def pooling(case):
    name = case.split()[0]
    function = getattr(ops, name)
    return name, functools.partial(
        function, output_size=(3, 2), spatial_scale=0.5, **POOLINGS[case]
    )


def compare(function, *arguments, name, path):
    """Halves are computed in float32, where torchvision rounds at each step or has no kernel."""
    dtype = arguments[0].dtype
    on_device = to_npu(arguments)
    cardless.reset_stats()
    actual = to_cpu(function(*on_device))
    assert_ran(f"torchvision::{name}", path)
    assert_ran(f"torchvision::_{name}_backward", path)
    expected = function(*cast_floats(arguments, torch.promote_types(dtype, torch.float32)))
    torch.testing.assert_close(actual, cast_floats(expected, dtype), equal_nan=True, **loose(dtype))


def first_gradient(function, first, *rest):
    return with_gradients(lambda x: function(x, *rest))(first)


def with_image_gradient(pool):
    return functools.partial(first_gradient, pool)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("case", POOLINGS)
def test_pooling(case, dtype, mode):
    name, pool = pooling(case)
    arguments = sample(2, 66, 11, 13, dtype=dtype), regions(60).to(dtype)
    compare(with_image_gradient(pool), *arguments, name=name, path="precompiled")


@pytest.mark.parametrize("layout", ["channels_last", "gaps"])
@pytest.mark.parametrize("name", NAMES)
def test_pooling_of_strided_tensors(name, layout):
    arguments = LAYOUTS[layout](sample(2, 54, 11, 13)), LAYOUTS["gaps"](regions(20))
    compare(with_image_gradient(pooling(name)[1]), *arguments, name=name, path="precompiled")


@pytest.mark.parametrize(
    ("shape", "count"), [((2, 6, 4, 4), 0), ((2, 0, 4, 4), 3), ((0, 6, 4, 4), 0), ((2, 6, 0, 4), 3)]
)
@pytest.mark.parametrize("case", ["roi_align", "ps_roi_align sampled", "roi_pool", "ps_roi_pool"])
def test_pooling_of_nothing(case, shape, count):
    name, pool = pooling(case)
    pooled, (grad,) = to_cpu(with_image_gradient(pool)(*to_npu((sample(*shape), regions(count)))))
    assert pooled.shape == (count, shape[1] // (6 if name.startswith("ps_") else 1), 3, 2)
    assert grad.shape == shape
    assert not pooled.any()
    assert not grad.any()


@pytest.mark.parametrize(
    ("name", "extra"), [("roi_pool", ()), ("ps_roi_pool", ()), ("ps_roi_align", (2,))]
)
def test_the_indices_for_the_backward(name, extra):
    images = sample(2, 54, 11, 13).round()  # With ties.
    images[:, :, 3, 4] = math.nan
    images[:, :, :2] = -math.inf
    op = getattr(torch.ops.torchvision, name)
    check(
        lambda x, rois: op(x, rois, 0.5, 3, 2, *extra)[1],
        *(images, regions(30)),
        op=f"torchvision::{name}",
        path="precompiled",
    )


@pytest.mark.parametrize(
    ("roi", "error", "message"),
    [
        ([2, 0, 0, 4, 4], IndexError, "image 2"),
        ([-1, 0, 0, 4, 4], IndexError, "image -1"),
        ([math.nan, 0, 0, 4, 4], IndexError, "image nan"),
        ([0, math.nan, 0, 4, 4], RuntimeError, "not finite"),
        ([0, 0, 0, 4, math.nan], RuntimeError, "not finite"),
        ([0, 0, 0, math.inf, 4], RuntimeError, "not finite"),
    ],
)
@pytest.mark.parametrize("name", NAMES)
def test_a_bad_region_is_reported(name, roi, error, message):
    with pytest.raises(error, match=message):
        pooling(name)[1](sample(2, 6, 4, 4).npu(), torch.tensor([roi]).float().npu()).cpu()


@pytest.mark.parametrize("case", ["roi_align sampled", "roi_pool", "ps_roi_pool"])
def test_a_vast_region_has_a_value(case):
    rois = torch.tensor([[0, -1e30, -1e30, 1e30, 1e30], [1, 1e30, 0, 2e30, 3]])
    assert pooling(case)[1](sample(2, 6, 4, 4).npu(), rois.npu()).isfinite().all()


@pytest.mark.parametrize(
    ("images", "rois", "size", "message"),
    [
        (torch.ones(6, 4, 4), torch.ones(1, 5), 1, "4 dimensions"),
        (torch.ones(2, 6, 4, 4), torch.ones(1, 5).half(), 1, "dtype"),
        (torch.ones(2, 6, 4, 4).int(), torch.ones(1, 5).int(), 1, "dtype"),
        (torch.ones(2, 6, 4, 4), torch.ones(1, 5), 0, "pooled_height"),
    ],
)
@pytest.mark.parametrize("name", NAMES)
def test_pooling_refuses(name, images, rois, size, message):
    with pytest.raises(RuntimeError, match=message):
        getattr(ops, name)(images.npu(), rois.npu(), size)


def test_position_sensitive_pooling_needs_a_channel_for_each_bin():
    with pytest.raises(RuntimeError, match="multiple of the 4 bins"):
        ops.ps_roi_pool(sample(2, 6, 4, 4).npu(), regions(1).npu(), 2)


@pytest.mark.parametrize(
    ("name", "message"), [("roi_pool", "argmax"), ("ps_roi_pool", "channel_mapping")]
)
def test_a_backward_reports_bad_indices(name, message):
    indices = torch.full((1, 1, 1, 1), 16, dtype=torch.int32)
    tensors = to_npu((torch.ones(1, 1, 1, 1), torch.zeros(1, 5), indices))
    with pytest.raises((RuntimeError, IndexError), match=message):
        getattr(torch.ops.torchvision, f"_{name}_backward")(*tensors, 1.0, 1, 1, 1, 1, 4, 4).cpu()


@pytest.mark.parametrize("threshold", [-1, 0, 0.2, 0.5, 1])
@pytest.mark.parametrize("dtype", FLOATS)
def test_nms(dtype, threshold, mode):
    # Whole numbers give ties, boxes with no area, and overlaps right at the threshold.
    dets = torch.cat([boxes(300), boxes(300).round(), boxes(20).roll(2, 1)]).to(dtype)
    scores = sample(620).round(decimals=1).to(dtype)
    dets[5, 1] = scores[7] = scores[9] = math.nan
    actual = ops.nms(*to_npu(tuple(map(LAYOUTS["gaps"], (dets, scores)))), threshold)
    assert_ran("torchvision::nms", "precompiled")
    wide = cast_floats((dets, scores), torch.promote_types(dtype, torch.float32))
    assert actual.tolist() == ops.nms(*wide, threshold).tolist()


@pytest.mark.parametrize("count", [0, 1, 200])
def test_batched_nms(count):
    arguments = boxes(count), sample(count), torch.randint(3, (count,))
    assert torch.equal(
        ops.batched_nms(*to_npu(arguments), 0.3).cpu(), ops.batched_nms(*arguments, 0.3)
    )
    assert ops.nms(*to_npu(arguments[:2]), 1).shape == (count,)
    assert cardless.stats()["fallback"] == {}


@pytest.mark.parametrize(
    ("dets", "scores"), [((3, 5), (3,)), ((3, 4), (2,)), ((4,), (1,)), ((3, 4), (3, 1))]
)
def test_nms_refuses(dets, scores):
    with pytest.raises(RuntimeError, match="has the shape"):
        ops.nms(sample(*dets).npu(), sample(*scores).npu(), 0.5)


def deformed(batch=2, channels=12, dtype=torch.float32):
    """For `deform`: 2 groups of filters and 3 of offsets, of which some are whole numbers."""
    offset = sample(batch, 36, 6, 11) * 3
    offset[:, ::5] = offset[:, ::5].round()
    tensors = sample(batch, channels, 11, 9), offset, sample(4, channels // 2, 3, 2), sample(4)
    return cast_floats((*tensors, sample(batch, 18, 6, 11)), dtype)


def deform(images, offset, weight, bias=None, mask=None):
    return ops.deform_conv2d(images, offset, weight, bias, (2, 1), (1, 2), (1, 2), mask)


@pytest.mark.parametrize("given", [3, 5])
@pytest.mark.parametrize("dtype", FLOATS)
def test_deform_conv2d(dtype, given, mode):
    arguments = deformed(dtype=dtype)[:given]
    compare(with_gradients(deform), *arguments, name="deform_conv2d", path=mode)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_deform_conv2d_of_many_strided_channels(layout, mode):
    arguments = [LAYOUTS[layout](x) if x.dim() == 4 else x for x in deformed(1, 102)]
    compare(with_gradients(deform), *arguments, name="deform_conv2d", path=mode)
    assert deform(*to_npu(arguments)).is_contiguous()


def test_deform_conv2d_of_no_images():
    arguments = deformed(batch=0)
    run = with_gradients(deform)
    torch.testing.assert_close(to_cpu(run(*to_npu(arguments))), run(*arguments))


def test_a_wild_offset_samples_nothing_and_nan_spreads():
    images, weight = torch.ones(1, 1, 1, 5).npu(), torch.ones(1, 1, 1, 1).npu()
    offset = torch.tensor([0, 1e30, math.inf, -math.inf, math.nan]).expand(1, 2, 1, 5)
    actual = ops.deform_conv2d(images, offset.npu(), weight).flatten().tolist()
    assert actual == pytest.approx([1, 0, 0, 0, math.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("index", "wrong", "message"),
    [
        (0, sample(2, 12, 11, 8), "`offset` has the shape"),
        (0, sample(2, 12, 0, 9), "kernel is larger"),
        (1, sample(2, 60, 6, 11), "`offset_groups` is 5"),
        (2, sample(3, 6, 3, 2), "does not fit"),
        (2, sample(4, 6, 3, 2).half(), "`weight` has the dtype"),
        (3, sample(5), "`bias` has the shape"),
        (4, sample(2, 17, 6, 11), "`mask` has the shape"),
    ],
)
def test_deform_conv2d_refuses(index, wrong, message):
    arguments = list(deformed())
    arguments[index] = wrong
    with pytest.raises(RuntimeError, match=message):
        deform(*to_npu(arguments))


def differentiable(name):
    if name == "deform_conv2d":
        return deform, deformed(channels=102)
    return pooling(f"{name} sampled" if "align" in name else name)[1], (
        sample(2, 150, 11, 13),
        regions(200),
    )


@pytest.mark.parametrize("name", [*NAMES, "deform_conv2d"])
def test_the_thread_count_changes_no_bit(name):
    function, arguments = differentiable(name)
    results = []
    before = torch.get_num_threads()
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(to_cpu(first_gradient(function, *to_npu(arguments))))
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("name", [*NAMES, "deform_conv2d"])
def test_autocast_computes_in_float32_and_casts_back(name, dtype):
    function, arguments = differentiable(name)
    first, *rest = to_npu(arguments)
    first = first.to(dtype)
    actual = first_gradient(torch.autocast("npu")(function), first, *rest)
    expected = cast_floats(first_gradient(function, first.float(), *rest), dtype)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_autocast_lets_nms_mix_dtypes():
    dets, scores = boxes(50), sample(50).half()
    with torch.autocast("npu"):
        actual = ops.nms(dets.npu(), scores.npu(), 0.3)
    assert actual.tolist() == ops.nms(dets, scores.float(), 0.3).tolist()
