"""The vendor's operators that take one step of Adam."""

import pytest
import torch
from support import sample
from vendor_support import CARD_FLOATS, assert_refused, check_formula

import torch_npu

LR, BETA1, BETA2, EPS, DECAY = 0.3, 0.8, 0.9, 0.01, 0.2
POWERS = BETA1**2, BETA2**2


def check_step(name, arguments_of, formula, dtype, path):
    """`formula` returns the new `var`, `m` and `v`. Its `moments(grad)` computes the last two."""

    def function(var, m, v, grad, peak):
        results = getattr(torch_npu, name)(*arguments_of(grad, peak), out=(var, m, v))
        return results, (var, m, v), peak

    def expected(var, m, v, grad, peak):
        def moments(grad):
            return BETA1 * m + (1 - BETA1) * grad, BETA2 * v + (1 - BETA2) * grad**2

        return [formula(var, moments, grad, peak)] * 2, peak

    var, m, v, grad, peak = (sample(5, 7, dtype=dtype).T for _ in range(5))
    check_formula(
        function, expected, var, m, v.abs(), grad, peak.abs(), op=f"npu::{name}", path=path
    )


@pytest.mark.parametrize("dtype", [*CARD_FLOATS, torch.float64])
@pytest.mark.parametrize(("amsgrad", "maximize"), [(None, None), (True, False), (False, True)])
def test_adam_w_takes_the_powers_of_the_step_before(dtype, amsgrad, maximize, mode):
    def formula(var, moments, grad, peak):
        m, v = moments(-grad if maximize else grad)
        root = ((v.maximum(peak) if amsgrad else v) / (1 - BETA2**3)).sqrt()
        return var * (1 - LR * DECAY) - LR * m / (1 - BETA1**3) / (root + EPS), m, v

    def arguments_of(grad, peak):
        return *POWERS, LR, DECAY, BETA1, BETA2, EPS, grad, peak, amsgrad, maximize

    check_step("npu_apply_adam_w", arguments_of, formula, dtype, mode)


@pytest.mark.parametrize("nesterov", [None, True])
def test_adam(nesterov, mode):
    def formula(var, moments, grad, _):
        m, v = moments(grad)
        ahead = BETA1 * m + (1 - BETA1) * grad if nesterov else m
        return var - LR * (1 - POWERS[1]) ** 0.5 / (1 - POWERS[0]) * ahead / (v.sqrt() + EPS), m, v

    def arguments_of(grad, _):
        return *POWERS, LR, BETA1, BETA2, EPS, grad, False, nesterov

    check_step("npu_apply_adam", arguments_of, formula, torch.float32, mode)


@pytest.mark.parametrize(
    ("limit", "norm", "adam_mode", "divisor", "rate"),
    [(-1, 4, 0, 1, LR), (9, 4, 0, 4, LR), (0.1, 0.5, 0, 1, LR), (1, 4, 1, 1, 0.7)],
)
def test_bert_adam(limit, norm, adam_mode, divisor, rate, mode):
    def formula(var, moments, grad, _):
        m, v = moments(grad / divisor)
        return var * (1 - LR * DECAY) - rate * m / (v.sqrt() + EPS), m, v

    def arguments_of(grad, _):
        return LR, BETA1, BETA2, EPS, grad, limit, norm, DECAY, 0.7, adam_mode

    check_step("npu_bert_apply_adam", arguments_of, formula, torch.float32, mode)


def test_refusals():
    x, numbers = sample(3), [0.5] * 7
    adam_w, bert = torch_npu.npu_apply_adam_w, torch_npu.npu_bert_apply_adam
    plain = *numbers, x, None, False, False
    assert_refused("pass `out=", adam_w, *plain)
    assert_refused("pass `out=", torch_npu.npu_apply_adam, *numbers[1:], x, False, False)
    assert_refused("pass `out=", bert, *numbers[:4], x, *numbers[4:])
    assert_refused("three tensors", adam_w, *plain, out=(x, x))
    assert_refused("`v` has the shape", adam_w, *plain, out=(x, x, x[1:]))
    assert_refused("`max_grad_norm` is None", adam_w, *numbers, x, None, True, False, out=[x] * 3)
