import ctypes
import math

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, INTEGERS, assert_ran, check, loose, needs_torch, sample, with_gradients

SHAPES = [(1, 1, 1), (1, 300, 70), (70, 300, 1), (13, 7, 29), (131, 1001, 203), (1300, 9, 700)]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("m", "k", "n"), SHAPES)
def test_mm_in_every_layout(m, k, n, dtype, mode):
    how = {"op": "aten::mm", "path": mode, "exact": dtype, **loose(dtype)}
    for a in (sample(m, k, dtype=dtype), sample(k, m, dtype=dtype).t()):
        for b in (sample(n, k, dtype=dtype).t(), sample(k, 2 * n, dtype=dtype)[:, n:]):
            check(torch.mm, a, b, **how)
    check(torch.mm, sample(m, 2 * k, dtype=dtype)[:, ::2], b[:, :1].expand(k, n), **how)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("beta", "alpha"), [(1, 1), (0, 1), (0.5, -2), (0, 3)])
def test_addmm_and_baddbmm(beta, alpha, dtype, mode):
    a, b = sample(3, 17, 40, dtype=dtype), sample(3, 40, 23, dtype=dtype)
    how = {"path": mode, "exact": dtype, **loose(dtype)}
    scales = {"beta": beta, "alpha": alpha}
    for shape in [(23,), (17, 1), (17, 23), ()]:
        c = sample(*shape, dtype=dtype) * (math.nan if beta == 0 else 1)
        check(lambda *x: torch.addmm(*x, **scales), c, a[0], b[0], op="aten::addmm", **how)
        check(lambda *x: torch.baddbmm(*x, **scales), c, a, b, op="aten::baddbmm", **how)
    check(torch.bmm, a, b[:1].expand(3, 40, 23), op="aten::bmm", **how)


def test_a_result_may_overwrite_a_factor(mode):
    a, b = sample(500, 500), sample(500, 500)
    expected = a.addmm(a, b)
    on_device = a.npu()
    on_device.addmm_(on_device, b.npu())
    torch.testing.assert_close(on_device.cpu(), expected, **loose(torch.float32))


def test_no_depth_gives_zeros(mode):
    check(torch.mm, sample(3, 0), sample(0, 5), op="aten::mm", path=mode)
    check(torch.addmm, sample(5), sample(3, 0), sample(0, 5), op="aten::addmm", path=mode)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_the_other_forms(dtype, mode):
    a, b = sample(3, 17, 40, dtype=dtype), sample(3, 23, 40, dtype=dtype).mT
    how = {"path": mode, "exact": dtype, **(loose(dtype) if dtype in FLOATS else {})}
    check(torch.bmm, a, b, op="aten::bmm", **how)
    check(lambda *x: torch.addbmm(*x, beta=2, alpha=3), b[0, 0], a, b, op="aten::addbmm", **how)
    check(torch.addmv, a[0, :, 0], a[0], b[0, :, 0], op="aten::addmv", **how)
    check(torch.dot, a[0, 0], b[0, :, 0], op="aten::dot", **how)
    check(lambda a, b: a.cross(b, 0), a[..., :23], b[:, :1], op="aten::linalg_cross", **how)


def test_integer_products_are_exact(mode):
    a, b = sample(20, 300, dtype=torch.int8), sample(300, 24, dtype=torch.int8)
    check(torch._int_mm, a, b, op="aten::_int_mm", path=mode)
    x, w = sample(2, 4, 9, 9, dtype=torch.int64) << 30, sample(6, 2, 3, 3, dtype=torch.int64)
    check(lambda x, w: F.conv2d(x, w, padding=1, groups=2), x, w, op="aten::convolution", path=mode)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "shapes",
    [[(32, 16), (3, 16, 8)], [(3, 8, 16), (16, 32)], [(8, 32), (32, 16)], [(3, 8, 16), (3, 16, 8)]],
)
@needs_torch("2.9", "The CPU's _grouped_mm")
def test_grouped_mm(shapes, dtype, mode):
    a, b = (sample(*shape, dtype=dtype) for shape in shapes)
    offsets = [torch.tensor([8, 8, 32], dtype=torch.int32)] if min(a.dim(), b.dim()) == 2 else []
    how = {"op": "aten::_grouped_mm", "path": mode, **loose(dtype)}
    check(with_gradients(torch._grouped_mm), a, b, *offsets, **how)
    if offsets:
        with pytest.raises(RuntimeError, match=r"offs\[2\] is 64"):
            torch._grouped_mm(a.npu(), b.npu(), 2 * offsets[0].npu()).cpu()


CONVOLUTIONS = [
    (F.conv2d, (2, 3, 17, 23), (5, 3, 3, 3), {"padding": 1}),
    (F.conv2d, (1, 3, 31, 29), (8, 3, 7, 7), {"stride": 2, "padding": 3}),
    (F.conv2d, (3, 20, 9, 9), (13, 20, 1, 1), {}),
    (F.conv2d, (2, 20, 9, 8), (7, 20, 1, 1), {"stride": 2}),
    (F.conv2d, (2, 6, 14, 15), (4, 3, 3, 2), {"groups": 2, "dilation": (2, 3), "padding": (0, 4)}),
    (F.conv2d, (2, 5, 8, 8), (5, 1, 3, 3), {"groups": 5, "padding": "same"}),
    (F.conv2d, (2, 9, 3, 3), (7, 9, 3, 3), {}),
    (F.conv1d, (2, 4, 50), (6, 4, 5), {"stride": 3, "padding": 2}),
    (F.conv3d, (1, 2, 6, 7, 8), (3, 2, 2, 3, 3), {"stride": (1, 2, 1), "padding": 1}),
    (
        F.conv_transpose2d,
        (2, 4, 6, 5),
        (4, 2, 3, 4),
        {"groups": 2, "stride": 2, "output_padding": 1},
    ),
    (F.conv_transpose1d, (1, 3, 9), (3, 3, 4), {"stride": 3, "padding": 2, "dilation": 2}),
]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("function", "image", "weight", "options"), CONVOLUTIONS)
def test_convolution(function, image, weight, options, dtype, mode):
    x, w, b = (sample(*shape, dtype=dtype) for shape in (image, weight, weight[:1]))
    convolve = with_gradients(lambda *arguments: function(*arguments, **options))
    how = {"path": mode, "exact": dtype, **loose(dtype)}
    check(convolve, x, w, b, op="aten::convolution", **how)
    channels_last = [t.transpose(1, -1).contiguous().transpose(1, -1) for t in (x, w)]
    check(convolve, *channels_last, op="aten::convolution_backward", **how)


def test_convolution_of_no_samples(mode):
    convolve = with_gradients(F.conv2d)
    arguments = sample(0, 3, 8, 8), sample(4, 3, 3, 3), sample(4)
    check(convolve, *arguments, op="aten::convolution_backward", path=mode)


def test_an_empty_image_is_convolved_only_if_there_are_no_samples(mode):
    convolve = with_gradients(lambda x, weight: F.conv2d(x, weight, padding=1))
    weight = sample(4, 3, 1, 1)
    check(convolve, sample(0, 3, 0, 5), weight, op="aten::convolution_backward", path=mode)
    with pytest.raises(RuntimeError, match="Only zero batch or zero channel"):
        F.conv2d(sample(2, 3, 0, 5).npu(), weight.npu(), padding=1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_a_3x3_convolution_of_many_channels(dtype, memory_format, mode):
    x = sample(2, 37, 19, 26, dtype=dtype).contiguous(memory_format=memory_format)
    weight = (sample(45, 37, 3, 3, dtype=dtype) / 18).contiguous(memory_format=memory_format)
    tolerances = {"rtol": 1e-5, "atol": 1e-5} if dtype == torch.float32 else {}
    for padding in (0, 1, 3):
        check(
            lambda x, w, b, padding=padding: F.conv2d(x, w, b, padding=padding),
            *(x, weight, sample(45, dtype=dtype)),
            op="aten::convolution",
            path=mode,
            exact=dtype,
            **tolerances,
        )


@pytest.mark.parametrize("stray", [torch.nan, torch.inf, 1e30, 0.0])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_a_convolution_depends_only_on_its_window(stray, memory_format, mode):
    # Whole numbers make every sum exact, also those of a window that holds only zeros.
    x, weight = (torch.randint(1, 5, s).float() for s in [(1, 48, 26, 26), (40, 48, 3, 3)])
    x[..., 11:20, 5:17] = 0
    x[0, 5, 6, 10] = stray
    x, weight = (t.contiguous(memory_format=memory_format) for t in (x, weight))
    actual = F.conv2d(x.npu(), weight.npu()).cpu()
    assert_ran("aten::convolution", mode)
    expected = F.conv2d(x.double(), weight.double()).float()
    torch.testing.assert_close(actual, expected, equal_nan=True)
    for result in (actual, expected):
        result[..., 4:7, 8:11] = 0
    assert torch.equal(actual, expected)


@pytest.mark.parametrize(
    ("layer", "shapes"),
    [(F.linear, [(64, 160), (96, 160)]), (F.conv2d, [(1, 64, 18, 18), (48, 64, 3, 3)])],
)
def test_a_layer_sees_weights_that_were_written_through_their_pointer(layer, shapes, mode):
    x, weight, update = (sample(*shape) for shape in [*shapes, shapes[1]])
    weight, on_device = weight.npu(), x.npu()
    for _ in range(3):
        layer(on_device, weight)
    torch.npu.synchronize()
    ctypes.memmove(weight.data_ptr(), update.data_ptr(), update.nbytes)
    torch.testing.assert_close(layer(on_device, weight).cpu(), layer(x, update), **loose(x.dtype))
    assert_ran("aten::mm" if layer is F.linear else "aten::convolution", mode)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("depth", [0, 1, 5, 333])
def test_a_batch_of_dot_products(dtype, depth, mode):
    a, b = sample(70, 1, depth, dtype=dtype), sample(70, depth, 1, dtype=dtype)
    check(torch.bmm, a, b, op="aten::bmm", path=mode, exact=dtype, **loose(dtype))
