import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, assert_ran, check, loose, sample, to_cpu, to_npu, with_gradients

CONVOLUTIONS = [
    (F.conv2d, (2, 3, 17, 23), (5, 3, 3, 3), {"padding": 1}),
    (F.conv2d, (1, 3, 31, 29), (8, 3, 7, 7), {"stride": 2, "padding": 3}),
    (F.conv2d, (3, 20, 9, 9), (13, 20, 1, 1), {}),
    (F.conv2d, (2, 20, 9, 8), (7, 20, 1, 1), {"stride": 2}),
    (F.conv2d, (2, 6, 14, 15), (4, 3, 3, 2), {"groups": 2, "dilation": (2, 3), "padding": (0, 4)}),
    (F.conv2d, (2, 2, 8, 8), (2, 1, 3, 3), {"groups": 2, "padding": "same"}),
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
    reversed_dims = [t.transpose(1, -1).contiguous().transpose(1, -1) for t in (x, w)]
    check(convolve, *reversed_dims, op="aten::convolution_backward", **how)


def whole_numbers(*shape, dtype=torch.float32):
    """Their sums are exact in any order, so that a result is only rounded once."""
    return torch.randint(-2, 3, shape).to(dtype)


def channels_last(tensor):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def with_gaps(tensor):
    return torch.stack([tensor, tensor], -1)[..., 0]


def layer(image, weight, stride=1, padding=0, dilation=1, groups=1, output_padding=None):
    """A convolution's shapes and options. It is transposed if it has an `output_padding`."""
    lists = (stride, padding, dilation, output_padding or 0)
    *lists, extra = (v if isinstance(v, list) else [v] * (len(image) - 2) for v in lists)
    return image, weight, (*lists, output_padding is not None, extra, groups)


def convolve_and_differentiate(options):
    def run(x, weight, bias, grad):
        leaves = [tensor.detach().requires_grad_() for tensor in (x, weight, bias)]
        result = torch.convolution(*leaves, *options)
        return result.detach(), torch.autograd.grad(result, leaves, grad)

    return run


def arguments_of(image, weight, options, dtype):
    x, w = whole_numbers(*image, dtype=dtype), whole_numbers(*weight, dtype=dtype)
    shape = torch.convolution(x.double(), w.double(), None, *options).shape
    return x, w, whole_numbers(shape[1], dtype=dtype), whole_numbers(*shape, dtype=dtype)


DEPTHWISE = [
    layer((2, 5, 8, 8), (5, 1, 3, 3), padding=1, groups=5),
    layer((3, 37, 7, 9), (37, 1, 5, 5), padding=2, groups=37),
    layer((2, 19, 61, 70), (19, 1, 3, 3), stride=2, padding=1, groups=19),
    layer((2, 16, 23, 20), (16, 1, 2, 3), [5, 2], [0, 7], [3, 4], groups=16),
    layer((2, 18, 4501), (18, 1, 4), padding=3, groups=18),
    layer((1, 9, 13, 15, 17), (9, 1, 3, 2, 3), [1, 2, 1], 1, groups=9),
    layer((2, 21, 9, 40), (21, 1, 4, 3), [2, 3], 1, [1, 2], groups=21, output_padding=1),
    layer((1, 20, 11, 29), (20, 1, 2, 7), padding=3, groups=20),
    layer((2, 17, 1, 1), (17, 1, 3, 3), padding=1, groups=17),
]
DENSE = [
    layer((5, 35, 5, 7), (70, 35, 3, 3), padding=1),
    layer((2, 19, 21, 38), (34, 19, 3, 3), stride=2, padding=1),
    layer((2, 3, 33, 41), (20, 3, 7, 7), stride=2, padding=3),
    layer((3, 7, 40, 45), (9, 7, 3, 3), padding=3),
    layer((2, 18, 13, 17), (10, 9, 2, 3), [3, 4], [1, 0], [2, 6], groups=2),
    layer((2, 3, 17, 24), (33, 3, 4, 4), stride=4),
    layer((2, 17, 7, 9), (17, 10, 4, 4), stride=2, padding=1, output_padding=0),
    layer((2, 18, 7, 9), (18, 5, 2, 2), stride=[2, 3], groups=2, output_padding=1),
    layer((2, 48, 9, 23), (55, 48, 3, 3), padding=1),
    layer((2, 32, 11, 13), (32, 4, 3, 3), padding=1, groups=8),
    layer((3, 40, 2, 2), (50, 40, 3, 3), padding=1),
    layer((9, 40, 2, 2), (50, 40, 3, 3), padding=1),
    layer((2, 5, 6, 7, 9), (18, 5, 3, 3, 3), [2, 1, 2], 1),
]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("case", DEPTHWISE + DENSE, ids=str)
def test_each_direction_is_exact_in_each_layout(case, dtype, mode):
    x, weight, bias, grad = arguments_of(*case, dtype)
    run = convolve_and_differentiate(case[2])
    path = "precompiled" if case in DEPTHWISE else mode
    how = {"op": "aten::convolution", "path": path, "exact": dtype, "rtol": 0, "atol": 0}
    is_transposed = case[2][3]
    plain = torch.Tensor.contiguous
    for of_x, of_weight, of_grad in [
        (plain, plain, plain),
        (channels_last, channels_last, channels_last),
        (channels_last, plain, with_gaps),
        (with_gaps, channels_last, plain),
        (plain, with_gaps, channels_last),
    ]:
        check(run, of_x(x), of_weight(weight), bias, of_grad(grad), **how)
        # A transposed layer sums its bias's gradient with a formula.
        assert_ran("aten::convolution_backward", mode if is_transposed else path)


@pytest.mark.parametrize("stray", [torch.nan, torch.inf])
@pytest.mark.parametrize("holder", ["image", "weight", "grad"])
@pytest.mark.parametrize("case", [*DEPTHWISE[1:4], DEPTHWISE[6], *DENSE[:2], *DENSE[4:8]], ids=str)
def test_a_stray_value_reaches_only_the_sums_that_it_is_in(case, holder, stray):
    x, weight, bias, grad = arguments_of(*case, torch.float32)
    {"image": x, "weight": weight, "grad": grad}[holder][1, 0, 0, 0] = stray
    how = {"op": "aten::convolution", "path": "precompiled", "exact": torch.float32}
    check(convolve_and_differentiate(case[2]), x, weight, bias, grad, **how)


@pytest.mark.parametrize("case", [DEPTHWISE[2], DEPTHWISE[4], *DENSE[:4]], ids=str)
def test_the_thread_count_changes_no_bit(case, mode):
    arguments = to_npu([torch.randn_like(t) for t in arguments_of(*case, torch.float32)])
    threads, results = torch.get_num_threads(), []
    try:
        for count in (1, 2, 5):
            torch.set_num_threads(count)
            results.append(to_cpu(convolve_and_differentiate(case[2])(*arguments)))
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, channels_last])
@pytest.mark.parametrize("image", [(9, 40, 7, 7), (1, 40, 17, 17), (23, 40, 3, 3)])
def test_the_operators_after_a_rearranged_convolution(image, layout, dtype, mode):
    def block(x, weight, scale):
        return F.conv2d(x, weight, padding=1).mul_(scale).relu_()

    shapes = image, (256, 40, 3, 3), (image[0], 256, *image[2:])
    arguments = (layout(whole_numbers(*shape, dtype=dtype)) for shape in shapes)
    check(block, *arguments, op="aten::convolution", path=mode, exact=dtype, rtol=0, atol=0)


def test_convolution_into_a_strided_result():
    x, weight = whole_numbers(2, 6, 9, 9), whole_numbers(6, 1, 3, 3)
    options = layer(x.shape, weight.shape, padding=1, groups=6)[2]
    out = with_gaps(torch.empty_like(x).npu())
    torch.ops.aten.convolution.out(x.npu(), weight.npu(), None, *options, out=out)
    assert torch.equal(out.cpu(), torch.convolution(x, weight, None, *options))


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
