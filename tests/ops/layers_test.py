import math

import pytest
import torch
import torch.nn.functional as F
from support import DTYPES, FLOATS, check, loose, sample, with_gradients


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("shape", [(9, 5), (4, 5, 7, 11), (2, 5, 3, 4, 5)])
def test_batch_norm(shape, training, dtype, mode):
    def normalise(x, mean, variance, *affine):
        mean, variance = mean.clone(), variance.clone()
        layer = with_gradients(
            lambda x, *affine: F.batch_norm(x, mean, variance, *affine, training=training)
        )
        return layer(x, *affine), mean, variance

    x = sample(*shape, dtype=dtype) + 3
    mean, variance, weight, bias = (sample(5, dtype=dtype).abs() + 0.5 for _ in range(4))
    how = {"path": mode, "exact": dtype, **loose(dtype)}
    check(normalise, x, mean, variance, weight, bias, op="aten::native_batch_norm", **how)
    x = x.transpose(1, -1).contiguous().transpose(1, -1)
    check(normalise, x, mean, variance, op="aten::native_batch_norm_backward", **how)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 2},
        {"kernel_size": 3, "stride": 2, "padding": 1},
        {"kernel_size": (3, 2), "stride": (2, 3), "padding": 1, "ceil_mode": True},
        {"kernel_size": 3, "stride": 1, "dilation": 2},
    ],
)
def test_max_pool2d(options, dtype, mode):
    x = sample(2, 3, 13, 18, dtype=dtype)
    x[0, 0, :4] = -math.inf
    x[1, 1, 5, 5] = math.nan
    op = "aten::max_pool2d_with_indices"
    pool = F.max_pool2d_with_indices
    for view in (x, x[1].mT):
        check(lambda x: pool(x, **options), view, op=op, path="precompiled")
        gradients = with_gradients(lambda x: F.max_pool2d(x, **options))
        check(gradients, view, op=f"{op}_backward", path="precompiled", **loose(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_nll_loss(reduction, dtype, mode):
    x, target = sample(7, 33, dtype=dtype).t(), torch.randint(7, (33,))
    how = {"op": "aten::nll_loss_forward", "path": "precompiled", "exact": dtype, **loose(dtype)}

    def loss(x, target, weight=None):
        options = {"weight": weight, "reduction": reduction, "ignore_index": 2}
        return with_gradients(lambda x: F.nll_loss(x, target, **options))(x)

    check(loss, x, target, **how)
    check(loss, x, target, sample(7, dtype=dtype).abs(), **how)
    check(loss, x[0], torch.tensor(4), **how)
    check(loss, x, torch.full((33,), 2), **how)


@pytest.mark.parametrize("largest", [True, False])
def test_topk(largest, mode):
    x = sample(6, 50)
    x[2, 7] = math.nan

    def top(x):
        return [tuple(x.topk(k, dim, largest)) for k, dim in [(5, 1), (6, 0), (0, 1)]]

    check(top, x, op="aten::topk", path="precompiled")


@pytest.mark.parametrize("dtype", DTYPES)
def test_cat_and_masked_select(dtype, mode):
    a, b = sample(4, 5, dtype=dtype), sample(3, 4, dtype=dtype).t()
    nothing = sample(0, dtype=dtype)
    check(lambda *x: torch.cat(x, -1), nothing, a, b, op="aten::cat", path="precompiled")
    mask = sample(2, 1, 3, dtype=torch.bool)
    check(torch.masked_select, b, mask, op="aten::masked_select", path=mode)


@pytest.mark.parametrize("dtype", DTYPES)
def test_unique_along_a_dimension(dtype, mode):
    x = torch.randint(2, (3, 40, 1)).to(dtype)
    for dim in (0, 1, -1):
        options = {"dim": dim, "return_inverse": True, "return_counts": True}
        check(lambda x, o=options: x.unique(**o), x, op="aten::unique_dim", path="precompiled")
