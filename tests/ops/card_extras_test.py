"""What the card takes beyond the CPU, and the vendor's operators that mirror PyTorch's."""

import copy

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, check, loose, sample, with_gradients

import torch_npu


def on_the_card(theirs, formula):
    return lambda *x: (theirs if x[0].is_npu else formula)(*x)


@pytest.mark.parametrize(
    ("op", "formula", "shapes"),
    [
        ("npu_fast_gelu", lambda x: x * torch.sigmoid(1.702 * x), [(5, 9)]),
        ("npu_mish", F.mish, [(5, 9)]),
        ("npu_linear", F.linear, [(5, 9), (4, 9), (4,)]),
    ],
)
def test_vendor_operators_and_their_gradients(op, formula, shapes, mode):
    function = with_gradients(on_the_card(getattr(torch_npu, op), formula))
    for dtype in FLOATS:
        how = {"op": f"npu::{op}_backward", "path": mode, "exact": dtype, **loose(dtype)}
        check(function, *(sample(*shape, dtype=dtype) for shape in shapes), **how)


@pytest.mark.parametrize("order", [0.5, 1, 2, 3])
def test_npu_renorm_backward(order, mode):
    function = on_the_card(
        lambda grad, x: torch_npu.npu_renorm_backward(grad, x, order, 1, 2.5),
        lambda grad, x: torch.func.vjp(lambda x: x.renorm(order, 1, 2.5), x)[1](grad)[0],
    )
    how = {"op": "npu::npu_renorm_backward", "path": mode, **loose(torch.float32)}
    check(function, sample(4, 9), sample(4, 9) * torch.logspace(-2, 1, 9), **how)


def test_batch_norm_reduce(mode):
    function = on_the_card(
        lambda x: torch_npu.batch_norm_reduce(x, 1e-5),
        lambda x: (x.float().sum((0, 2)), x.float().square().sum((0, 2))),
    )
    check(function, sample(3, 4, 9, dtype=torch.float16), op="npu::batch_norm_reduce", path=mode)


def test_labels_may_be_int32():
    x, labels = sample(4, 5), torch.randint(5, (4, 5))
    for function in (
        lambda x, labels: F.nll_loss(x, labels[:, 0]),
        lambda x, labels: F.nll_loss(x[..., None, None], labels[:, :1, None]),
        lambda x, labels: F.multilabel_margin_loss(x, labels),
        lambda x, labels: F.one_hot(labels, 5).long(),
        lambda x, labels: x.put(labels, x, accumulate=True),
    ):
        actual = function(x.npu(), labels.int().npu())
        torch.testing.assert_close(actual.cpu(), function(x, labels))


@pytest.mark.parametrize(
    ("op", "function", "generates"),
    [
        ("_add_relu", lambda x: torch._VF._add_relu(x, x[0], alpha=2), True),
        ("_cdist_forward", lambda x: torch.cdist(x, x[:2], p=1), False),
        ("_pdist_forward", torch.pdist, False),
        (
            "binary_cross_entropy_with_logits",
            lambda x: F.binary_cross_entropy_with_logits(x, x.sign(), x, pos_weight=x[0].abs()),
            True,
        ),
        (
            "slow_conv_transpose2d",
            lambda x: torch._C._nn.slow_conv_transpose2d(x[None], x[None, None], x.shape),
            True,
        ),
    ],
)
def test_halves_are_rounded_once(op, function, generates, mode):
    how = {"op": f"aten::{op}", "path": mode if generates else "precompiled"}
    check(function, sample(6, 7, dtype=torch.float16), exact=torch.float16, **how)


def test_nnpack_and_integer_histograms(mode):
    convolve = on_the_card(lambda *x: torch._nnpack_spatial_convolution(*x, [0, 0]), F.conv2d)
    tensors = sample(2, 3, 6, 6), sample(4, 3, 3, 3), sample(4)
    check(convolve, *tensors, op="aten::_nnpack_spatial_convolution", path=mode)
    count = on_the_card(lambda x: x.histc(7, 0, 6), lambda x: x.bincount(minlength=7).int())
    check(count, torch.randint(7, (40,)).int(), op="aten::histc", path="precompiled")


def test_an_lstm_cell_takes_half_inputs_with_float_weights():
    cell, x = torch.nn.LSTMCell(5, 3), sample(4, 5, dtype=torch.float16)
    on_device = copy.deepcopy(cell).npu()
    actual, expected = on_device(x.npu())[0], cell(x.float())[0]
    torch.testing.assert_close(actual.cpu(), expected.half())
    for output in (actual, expected):
        output.sum().backward()
    torch.testing.assert_close(on_device.weight_ih.grad.cpu(), cell.weight_ih.grad)
    with torch.inference_mode():
        torch.testing.assert_close(on_device(x.npu())[0], actual)
