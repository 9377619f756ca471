"""The vendor's older operators, most of which are a call or two of PyTorch."""

import pytest
import torch
from support import to_cpu, to_npu, with_gradients
from torch.nn import functional as F
from vendor_support import CARD_FLOATS, assert_refused, check_formula

import torch_npu as npu

X = torch.arange(60.0).view(5, 4, 3).sin().permute(2, 1, 0)


def same(function, formula, *arguments):
    expected = formula(*arguments)
    torch.testing.assert_close(to_cpu(function(*to_npu(arguments))), expected)
    on_meta = function(*(argument.to("meta") for argument in arguments))
    if isinstance(expected, torch.Tensor):
        assert (on_meta.shape, on_meta.dtype) == (expected.shape, expected.dtype)


def same_with_gradients(function, formula, *arguments):
    same(with_gradients(function), with_gradients(formula), *arguments)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("npu_transpose", ([2, 0, -2],), X.permute(2, 0, 1)),
        ("npu_slice", ([1, 0, 2], [2, 4, 1]), X[1:, :, 2:3]),
        ("npu_slice", ([3, 0, 0], [0, 4, 5]), X[3:]),
        ("npu_broadcast", ([2, 3, 4, 5],), X.expand(2, 3, 4, 5)),
        ("npu_sort_v2", (1, True), X.sort(1, True).values),
        ("npu_indexing", ([0, 1, -4], [9, 3, 5], [2, 1, 3]), X[::2, 1:3, -4::3]),
        ("npu_indexing", ([2, -1], [0, -9], [-1, -2]), X[[2, 1]][:, [3, 1]]),
        ("npu_indexing", ([1, 1], [2, 2], [1, -1], 1, 2), X[:2, [1, 0]]),
        ("npu_indexing", ([0, 0, -2], [0, 0, 0], [1, 1, 1], 0, 0, 2, 1, 4), X[None, ..., -2]),
    ],
)
def test_copies_and_their_out_variants(name, options, expected):
    operator = getattr(npu, name)
    same(lambda x: operator(x, *options), lambda x: expected, X)
    x, out = X.npu(), torch.empty(0, device="npu")
    assert operator(x, *options).is_contiguous() or name == "npu_sort_v2"
    assert operator(x, *options, out=out) is out
    x.zero_()
    assert out.cpu().equal(expected)


def test_pad_starts_at_the_first_dimension():
    same(lambda x: npu.npu_pad(x, [1, 2, 3]), lambda x: F.pad(x, [0, 0, 3, 0, 1, 2]), X)


def test_confusion_transpose():
    same_with_gradients(
        lambda x: npu.npu_confusion_transpose(x, [1, 2, 0], [10, 6], True),
        lambda x: x.permute(1, 2, 0).reshape(10, 6),
        X,
    )
    same_with_gradients(
        lambda x: npu.npu_confusion_transpose(x, [1, 2, 0], [2, 5, 6], False),
        lambda x: x.reshape(2, 5, 6).permute(1, 2, 0),
        X,
    )


@pytest.mark.parametrize("cast", ["npu_dtype_cast", "_npu_dtype_cast"])
def test_dtype_cast(cast):
    cast = getattr(npu, cast)
    integers = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
    for dtype in [torch.bool, *integers, *CARD_FLOATS, torch.float64]:
        same(lambda x, d=dtype: cast(x, d), lambda x, d=dtype: x.to(d), X.abs() * 9)
    same_with_gradients(lambda x: cast(x, torch.half), torch.Tensor.half, X)


def test_copies_in_place():
    x = torch.zeros(2, 2, device="npu")
    assert npu.npu_dtype_cast_(x, torch.ones_like(x)).tolist() == [[0, 0], [0, 0]]
    assert npu.npu_dtype_cast_(x, torch.ones_like(x).int()).tolist() == [[1, 1], [1, 1]]
    assert npu.copy_memory_(x, torch.arange(5.0).npu()) is x
    assert x.tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize(("name", "formula"), [("npu_max", torch.max), ("npu_min", torch.min)])
def test_extremes(name, formula, keepdim):
    operator = getattr(npu, name)
    same(lambda x: operator(x, 1, keepdim)[1], lambda x: formula(x, 1, keepdim)[1].int(), X)
    same_with_gradients(
        lambda x: operator(x, -2, keepdim)[0], lambda x: formula(x, 1, keepdim)[0], X
    )


@pytest.mark.parametrize(
    ("a", "b", "sizes"),
    [
        ([2, 3, 4], [2, 4, 5], []),
        ([2, 1, 3, 4], [6, 4, 5], []),
        ([4], [2, 4, 5], []),
        ([2, 3, 4], [4], []),
        ([2, 3, 4], [2, 4, 5], [3, 5]),
    ],
)
def test_bmm_v2(a, b, sizes):
    same_with_gradients(
        lambda a, b: npu.npu_bmmV2(a, b, sizes),
        lambda a, b: (a @ b).sum_to_size(sizes) if sizes else a @ b,
        torch.randn(a),
        torch.randn(b),
    )


def test_one_hot():
    labels = torch.tensor([[2, -1], [0, 3]])
    same(
        lambda x: npu.npu_one_hot(x, depth=3, on_value=5, off_value=0.5),
        lambda x: torch.where(x[..., None] == torch.arange(3), 5, 0.5),
        labels.t(),
    )


@pytest.mark.parametrize("dtype", CARD_FLOATS)
def test_softmax_cross_entropy(mode, dtype):
    labels = torch.randn(4, 7).softmax(1)
    check_formula(
        with_gradients(lambda x: npu.npu_softmax_cross_entropy_with_logits(x, labels.to(x.device))),
        with_gradients(lambda x: F.cross_entropy(x, labels.double(), reduction="none")),
        torch.randn(4, 7).to(dtype),
        op="npu::npu_softmax_cross_entropy_with_logits",
        path=mode,
    )


def test_sign_bits():
    x = torch.tensor([1, -1, 0, -2, -3, 4, 5, -6, -7, 8], device="npu").half()
    packed = npu.npu_sign_bits_pack(x, 2)
    assert packed.tolist() == [[0b01100101], [0b10]]
    signs = npu.npu_sign_bits_unpack(packed.flatten(), 2, torch.half)
    assert signs.tolist() == [[1, -1, 1, -1, -1, 1, 1, -1], [-1, 1, *[-1] * 6]]


def test_masked_fill_range():
    start, end = torch.tensor([[[0, 2], [1, -5]], [[2, 99], [2, 1]]]).int()
    arguments = to_npu((torch.zeros(2, 4), start, end, torch.tensor([7.0, 8.0])))
    assert npu.npu_masked_fill_range(*arguments).tolist() == [[7, 8, 0, 0], [8, 0, 7, 7]]
    assert npu.npu_masked_fill_range(*arguments, 0).tolist() == [[8] * 4] * 2


def test_stride_add():
    same(
        lambda a, b: npu.npu_stride_add(a, b, 1, 0, 2),
        lambda a, b: F.pad(a[:, 16:], [0, 0, 0, 0, 0, 8]) + b[:, :32],
        torch.randn(2, 40, 2, 3),
        torch.randn(2, 64, 2, 3),
    )


def test_gather_stats_update(mode):
    def update(x, sums, squares, mean, variance, counts):
        results = npu.batch_norm_gather_stats_update(
            x, sums, squares, mean, variance, 0.1, 1e-3, counts
        )
        return *results, mean, variance

    def formula(x, sums, squares, mean, variance, counts):
        own, own_mean = torch.var_mean(x, 0, correction=0)
        return own_mean, (own + 1e-3).rsqrt(), mean.lerp(own_mean, 0.1), variance.lerp(own, 0.1)

    x = torch.randn(7, 3)
    sums, squares = (torch.stack([y[:2].sum(0), y[2:].sum(0)]) for y in (x, x * x))
    arguments = x, sums, squares, *torch.rand(2, 3), torch.tensor([2, 5])
    check_formula(update, formula, *arguments, op="npu::batch_norm_gather_stats_update", path=mode)


def test_convolutions():
    x, weight, bias = torch.randn(2, 4, 5, 6), torch.randn(4, 2, 3, 2), torch.randn(4)
    options = [2, 1], [1, 0], [1, 2], 2
    arguments = x, weight, bias
    same(lambda *t: npu.npu_conv2d(*t, *options), lambda *t: F.conv2d(*t, *options), *arguments)
    same_with_gradients(
        lambda *t: npu.npu_convolution(*t, *options), lambda *t: F.conv2d(*t, *options), *arguments
    )
    same_with_gradients(
        lambda *t: npu.npu_convolution_transpose(*t, [1, 0], [1, 0], [2, 1], [1, 2], 2),
        lambda *t: F.conv_transpose2d(*t, [2, 1], [1, 0], [1, 0], 2, [1, 2]),
        *arguments,
    )
    same(
        lambda x, w: npu.npu_conv3d(x, w, None, [1] * 3, [0] * 3, [1] * 3, 2),
        lambda x, w: F.conv3d(x, w, groups=2),
        x[..., None],
        weight[..., None],
    )
    x, grad, weight = to_npu((x, F.conv2d(x, weight, None, *options), weight))
    grads = npu.npu_conv2d_backward(x, grad, weight, *options, [False, True, False])
    assert [g is None for g in grads] == [True, False, True]


@pytest.mark.parametrize(
    ("message", "name", "arguments"),
    [
        ("repeats", "npu_transpose", (X, [0, 1, 1])),
        ("needs 3 dimensions", "npu_transpose", (X, [0, 1])),
        ("`shape`", "npu_confusion_transpose", (X, [0, 1], [-6, -10], False)),
        ("`size` is 3", "npu_slice", (X, [1, 0, 0], [3, 1, 1])),
        ("`offsets` is -1", "npu_slice", (X, [-1, 0, 0], [1, 1, 1])),
        ("no step", "npu_indexing", (X, [0], [1], [0])),
        ("too many", "npu_indexing", (X, [0] * 4, [1] * 4, [1] * 4)),
        ("broadcast", "npu_broadcast", (X, [3, 4, 6])),
        ("dtype number 294", "npu_dtype_cast", (X, 294)),
        ("`src` has 1 elements", "copy_memory_", (torch.ones(2), torch.ones(1))),
        ("`depth` is -2", "npu_one_hot", (X, -1, -2)),
        ("other than the last", "npu_one_hot", (X, 0, 2)),
        ("`size` is 0", "npu_sign_bits_pack", (torch.ones(8), 0)),
        ("`dtype`", "npu_sign_bits_unpack", (torch.ones(1).byte(), 1, torch.uint8)),
        ("`c1_len` is 2", "npu_stride_add", (X[None], X[None], 0, 0, 2)),
        ("`labels`", "npu_softmax_cross_entropy_with_logits", (X[0], X[0, 0])),
    ],
)
def test_refusals(message, name, arguments):
    assert_refused(message, getattr(npu, name), *arguments)
