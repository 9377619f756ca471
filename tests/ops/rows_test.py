"""The kernel that runs all of softmax's or a norm's passes on a few rows at a time."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, assert_ran, check, loose, sample, to_cpu, to_npu, with_gradients
from torch.utils._python_dispatch import _disable_current_modes


def permutations(x):
    """The same values in each order of their dimensions in memory, and with gaps."""
    for order in itertools.permutations(range(x.dim())):
        inverse = [order.index(dim) for dim in range(x.dim())]
        yield x.permute(order).contiguous().permute(inverse)
    yield x.repeat_interleave(2, -1)[..., ::2]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [1, 3, 16, 31, 33, 64, 97, 1100])
def test_rows_of_any_length(length, dtype, mode):
    how = {"path": mode, "exact": dtype, **loose(dtype)}
    x, weight = sample(131, length, dtype=dtype), sample(length, dtype=dtype)
    for rows, dim in ((x, 1), (x.T.contiguous(), 0)):
        for name, op in (("softmax", "_softmax"), ("log_softmax", "_log_softmax")):
            function = with_gradients(lambda x, name=name, dim=dim: getattr(x, name)(dim))
            check(function, rows, op=f"aten::{op}_backward_data", **how)
    function = with_gradients(lambda x, w: F.layer_norm(x, (length,), w, w, eps=0.1))
    check(function, x, weight, op="aten::native_layer_norm_backward", **how)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_any_layout(dtype, mode):
    how = {"path": mode, "exact": dtype, **loose(dtype)}
    x, weight, plane = (sample(*s, dtype=dtype) for s in [(3, 6, 5, 19), (6,), (5, 19)])

    def group_norm(x, weight):
        # The operator itself takes each layout as it is, where `F.group_norm` would copy.
        x = x.contiguous() if x.is_cpu else x
        sizes = 3, 6, 95, 2
        y, mean, rstd = torch.native_group_norm(x, weight, weight, *sizes, 0.1)
        # PyTorch cannot trace the backward on these layouts, so the call is no sample for tracing.
        with _disable_current_modes():
            backward = torch.ops.aten.native_group_norm_backward
            return y, backward(x, x, mean, rstd, weight, *sizes, [True] * 3)

    for laid_out in permutations(x):
        check(lambda x: [x.softmax(d) for d in range(4)], laid_out, op="aten::_softmax", **how)
        layer_norm = with_gradients(lambda x, w: F.layer_norm(x, (5, 19), w, w))
        check(layer_norm, laid_out, plane, op="aten::native_layer_norm", **how)
        if dtype == torch.float32:
            check(group_norm, laid_out, weight, op="aten::native_group_norm_backward", **how)


def test_a_long_row_keeps_its_precision(mode):
    how = {"path": mode, "exact": torch.float32, "rtol": 2e-5, "atol": 0}
    x = torch.rand(700_001, 2) * 0.01
    for rows, dim in ((x, 0), (x.T.contiguous(), 1)):
        check(lambda x, dim=dim: x.softmax(dim), rows, op="aten::_softmax", **how)
    image = (torch.rand(1, 4, 600, 601) + 9).to(memory_format=torch.channels_last)
    _, mean, _ = torch.native_group_norm(image.npu(), None, None, 1, 4, 600 * 601, 2, 1e-5)
    exact = image.double().reshape(1, 2, -1).mean(-1).float()
    torch.testing.assert_close(mean.cpu(), exact, rtol=2e-6, atol=0)


@pytest.mark.parametrize("length", [5, 40])
def test_a_nan_stays_in_its_row(length, mode):
    x = sample(99, length)
    x[7, -1], x[20, 0], x[40], x[41, 1:] = math.nan, math.inf, -math.inf, -math.inf
    for rows in (x, x.T.contiguous().T):
        check(lambda x: (x.softmax(1), x.log_softmax(1)), rows, op="aten::_softmax", path=mode)
        check(lambda x: x.sum(1), rows, op="aten::sum", path=mode)
        norm = F.layer_norm(to_npu(rows), (length,)).cpu()
        assert norm.isnan().any(1).nonzero().flatten().tolist() == [7, 20, 40, 41]


def test_an_empty_batch_gives_parameters_zero_gradients(mode):
    function = with_gradients(lambda x, w: F.layer_norm(x, (7,), w, w))
    check(function, sample(0, 7), sample(7), op="aten::native_layer_norm_backward", path=mode)


def test_the_thread_count_changes_no_bit(mode):
    arguments = to_npu([sample(1201, 6, 67), sample(67), sample(6)])
    function = with_gradients(
        lambda x, w, g: F.group_norm(F.layer_norm(x, (67,), w, w), 2, g, g).softmax(0)
    )
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            results.append(to_cpu(function(*arguments)))
    finally:
        torch.set_num_threads(before)
    assert_ran("aten::native_group_norm_backward", mode)
    for other in results[1:]:
        torch.testing.assert_close(other, results[0], rtol=0, atol=0)
