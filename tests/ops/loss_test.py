import math

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, check, loose, sample, with_gradients

WIDE_FLOATS = [torch.float32, torch.float64]
each_reduction = pytest.mark.parametrize("reduction", ["none", "mean", "sum"])


def check_loss(loss, x, *others, op, path="precompiled", **options):
    """With the gradient of the first argument."""

    def run(x, *others):
        return with_gradients(lambda x: loss(x, *others, **options))(x)

    check(run, x, *others, op=f"aten::{op}", path=path, exact=x.dtype, **loose(x.dtype))


@each_reduction
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("name", "options"),
    [("mse_loss", {}), ("smooth_l1_loss", {"beta": 0.5}), ("huber_loss", {"delta": 0.5})],
)
def test_regression(name, options, dtype, reduction, mode):
    x, target = sample(7, 33, dtype=dtype).t(), sample(7, dtype=dtype).expand(33, 7)
    how = {"op": f"{name}_backward", "path": mode, "reduction": reduction, **options}
    check_loss(getattr(F, name), x, target, **how)
    check_loss(getattr(F, name), x[0, 0], target[0, 0], **how)


@pytest.mark.parametrize("loss", [F.mse_loss, F.smooth_l1_loss, F.huber_loss])
def test_regression_on_odd_values(loss):
    x = torch.tensor([math.nan, math.inf, -math.inf, 0])
    check_loss(loss, x, torch.zeros(4), op=loss.__name__, reduction="none")
    check_loss(loss, x[:0], x[:0], op=loss.__name__)


@each_reduction
@pytest.mark.parametrize("dtype", FLOATS)
def test_binary_cross_entropy(dtype, reduction, mode):
    x, target = (torch.rand(7, 9) * 0.9 + 0.05).to(dtype).t(), torch.rand(9, 7).to(dtype)
    how = {"op": "binary_cross_entropy", "path": mode, "reduction": reduction}
    check_loss(F.binary_cross_entropy, x, target, **how)
    check_loss(F.binary_cross_entropy, x, target, sample(7, dtype=dtype), **how)


def test_binary_cross_entropy_of_certainties():
    x, target = torch.tensor([[0.0, 0, 1, 1], [0, 1, 0, 1]])
    check_loss(F.binary_cross_entropy, x, target, op="binary_cross_entropy", reduction="none")


@each_reduction
@pytest.mark.parametrize("dtype", FLOATS)
def test_nll_loss2d(dtype, reduction):
    x, target = sample(3, 5, 37, 82, dtype=dtype)[..., ::2], torch.randint(5, (3, 37, 41))
    how = {"op": "nll_loss2d_backward", "reduction": reduction, "ignore_index": 2}
    check_loss(F.nll_loss, x, target, **how)
    check_loss(F.nll_loss, x, target, sample(5, dtype=dtype).abs(), **how)
    check_loss(F.nll_loss, x[:0], target[:0], **how)


@each_reduction
@pytest.mark.parametrize("dtype", WIDE_FLOATS)
def test_margins(dtype, reduction):
    x, target = sample(5, 9, dtype=dtype).t(), torch.randint(5, (9,))
    how = {"op": "multi_margin_loss_backward", "reduction": reduction}
    check_loss(F.multi_margin_loss, x, target, **how)
    check_loss(F.multi_margin_loss, x[0], target[0], **how)
    check_loss(F.multi_margin_loss, x, target, 2, 0.5, sample(5, dtype=dtype), **how)
    targets = torch.randint(-1, 5, (5, 9)).t()
    how["op"] = "multilabel_margin_loss_backward"
    check_loss(F.multilabel_margin_loss, x, targets, **how)
    check_loss(F.multilabel_margin_loss, x[0], targets[0], **how)


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
@pytest.mark.parametrize("zero_infinity", [False, True])
def test_ctc_loss(zero_infinity, dtype):
    batch = 70
    x = sample(batch, 9, 4, dtype=dtype).log_softmax(2).transpose(0, 1)
    padded = torch.randint(3, (batch, 5))
    frames, lengths = torch.randint(10, (batch,)), torch.randint(6, (batch,))
    joined = padded[torch.arange(5) < lengths[:, None]].int()
    how = {"op": "_ctc_loss_backward", "blank": 3, "zero_infinity": zero_infinity}
    check_loss(F.ctc_loss, x, padded, frames, lengths, reduction="none", **how)
    check_loss(F.ctc_loss, x, joined, frames.tolist(), lengths.tolist(), reduction="sum", **how)

    def by_tensors(*arguments, **options):
        return torch.ops.aten._ctc_loss.Tensor(*arguments, **options)[0]

    check_loss(by_tensors, x, padded, frames, lengths, **how)


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (lambda x, i: F.binary_cross_entropy(x + 1, x), RuntimeError, "input should .* 1.5"),
        (lambda x, i: F.binary_cross_entropy(x, -x), RuntimeError, "target should .* -0.5"),
        (lambda x, i: F.nll_loss(x[..., None, None], i[:, :1, None]), IndexError, "Target 7"),
        (lambda x, i: F.multi_margin_loss(x, i[:, 0]), RuntimeError, "target 7"),
        (lambda x, i: F.multilabel_margin_loss(x, -i), RuntimeError, "target -7"),
        (lambda x, i: F.ctc_loss(x[None], i, [1, 1], [1, 1]), RuntimeError, "target 7"),
        (lambda x, i: F.ctc_loss(x[None], i, [1, 2], [1, 1]), RuntimeError, "at most 1"),
        (lambda x, i: F.ctc_loss(x[None], i[0], [1, 1], [2, 2]), RuntimeError, "sum of target"),
        (lambda x, i: F.huber_loss(x, x, delta=0), RuntimeError, "non-positive"),
    ],
)
def test_refusals(loss, error, message):
    with pytest.raises(error, match=message):
        loss(torch.full((2, 3), 0.5, device="npu"), torch.full((2, 3), 7, device="npu")).cpu()


@pytest.mark.parametrize("dtype", WIDE_FLOATS)
@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, math.inf])
def test_distances(p, dtype):
    a, b = sample(2, 1, 19, 5, dtype=dtype).mT, sample(3, 4, 19, dtype=dtype)
    b[0, 0] = a[0, 0, 0]
    how = {"path": "precompiled", **loose(dtype)}
    check(
        with_gradients(lambda a, b: torch.cdist(a, b, p)), a, b, op="aten::_cdist_backward", **how
    )
    for points in (sample(60, 19, dtype=dtype), b[0, :1], a[0, 0, :, :2].repeat(2, 1)):
        check(with_gradients(lambda x: F.pdist(x, p)), points, op="aten::_pdist_backward", **how)
