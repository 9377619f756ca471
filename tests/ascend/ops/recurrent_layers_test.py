"""The vendor's LSTM and GRU layers, with the gates that they return and their gradients."""

from functools import partial

import pytest
import torch
from support import sample, with_gradients
from vendor_support import assert_refused, check_formula

import torch_npu

STEPS, BATCH, FEATURES, HIDDEN = 4, 3, 5, 6
OPTIONS = True, 1, 0.0, True, False, False
DTYPES = pytest.mark.parametrize("dtype", [torch.float16, torch.float32])


def stacked(steps):
    return tuple(torch.stack(series) for series in zip(*steps, strict=True))


def lstm_formula(x, weight, bias, h, c):
    h, c, steps = h[0], c[0], []
    for row in x:
        i, f, j, o = (torch.cat([row, h], 1) @ weight + bias).chunk(4, 1)
        i, f, j, o = i.sigmoid(), f.sigmoid(), j.tanh(), o.sigmoid()
        c = f * c + i * j
        h = o * c.tanh()
        steps.append((h, h, c, i, j, f, o, c.tanh()))
    return stacked(steps)


def lstm(x, weight, bias, h, c, direction=False):
    return torch_npu.npu_lstm(x, weight, bias, x.new_empty(0), h, c, *OPTIONS, False, direction)


def lstm_arguments(dtype):
    shapes = (STEPS, BATCH, FEATURES), (FEATURES + HIDDEN, 4 * HIDDEN), (4 * HIDDEN,)
    return [sample(*shape, dtype=dtype) / 2 for shape in (*shapes, *[(1, BATCH, HIDDEN)] * 2)]


def gru_formula(x, h, x_weight, h_weight, x_bias, h_bias):
    h, steps = h[0], []
    for row in x:
        given, own = (row @ x_weight + x_bias).chunk(3, 1), (h @ h_weight + h_bias).chunk(3, 1)
        reset, update = (given[0] + own[0]).sigmoid(), (given[1] + own[1]).sigmoid()
        new = (given[2] + reset * own[2]).tanh()
        h = (1 - update) * new + update * h
        steps.append((h, h, update, reset, new, own[2]))
    return stacked(steps)


def gru(*tensors):
    return torch_npu.npu_gru(*tensors, tensors[0].new_empty(0, dtype=torch.int32), *OPTIONS)


def differentiated(layer, states):
    def run(*arguments):
        y, *others = layer(*arguments)
        return torch.cat([y, *(series[-1:] for series in others[:states])])

    return with_gradients(run)


@DTYPES
def test_lstm(mode, dtype):
    def reversed_formula(x, *others):
        return [series.flip(0) for series in lstm_formula(x.flip(0), *others)]

    for pair in [
        (lstm, lstm_formula),
        (partial(lstm, direction=True), reversed_formula),
        (differentiated(lstm, 2), differentiated(lstm_formula, 2)),
    ]:
        check_formula(*pair, *lstm_arguments(dtype), op="npu::npu_lstm", path=mode)


@DTYPES
def test_gru(mode, dtype):
    shapes = (STEPS, BATCH, FEATURES), (1, BATCH, HIDDEN), (FEATURES, 3 * HIDDEN)
    shapes += (HIDDEN, 3 * HIDDEN), (3 * HIDDEN,), (3 * HIDDEN,)
    arguments = [sample(*shape, dtype=dtype) / 2 for shape in shapes]
    for pair in (gru, gru_formula), (differentiated(gru, 1), differentiated(gru_formula, 1)):
        check_formula(*pair, *arguments, op="npu::npu_gru", path=mode)


def test_lstm_backward_takes_absent_gradients():
    def backward(*arguments):
        results = lstm(*arguments)
        ones = torch.ones_like(results[0])
        return torch_npu.npu_lstm_backward(ones, None, None, *arguments, *results)

    def formula(*arguments):
        leaves = [each.requires_grad_() for each in arguments]
        return torch.autograd.grad(lstm_formula(*leaves)[0].sum(), leaves)

    arguments = lstm_arguments(torch.float32)
    check_formula(backward, formula, *arguments, op="npu::npu_lstm_backward", path="precompiled")


def test_refusals():
    x, weight, bias, h, c = lstm_arguments(torch.float32)
    assert_refused("`weight` has the shape", lstm, x, weight.T, bias, h, c)
    assert_refused("`c` has the shape", lstm, x, weight, bias, h, c[:, 1:])
    backwards = differentiated(partial(lstm, direction=True), 0)
    assert_refused("direction=True", backwards, x, weight, bias, h, c)
