import contextlib
import math

import pytest
import torch
from support import FLOATS, assert_ran, has_torch, held_stream, sample, to_cpu, to_npu
from torch import optim

import cardless

CASES = [
    (optim.Adam, {}),
    (optim.Adam, {"amsgrad": True, "maximize": True, "weight_decay": 0.1, "betas": (0.4, 0.5)}),
    (optim.AdamW, {"eps": 0.1}),
    (optim.AdamW, {"amsgrad": True, "maximize": True, "weight_decay": 0.3}),
    (optim.SGD, {"weight_decay": 0.1, "maximize": True}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.2}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    (optim.Adagrad, {"lr_decay": 0.3, "weight_decay": 0.1, "maximize": True}),
]


def op_of(kind):
    return f"aten::_fused_{kind.__name__.lower()}_"


def train(kind, options, device, dtype=torch.float32, lr=0.1):
    """The parameters and their state after three steps."""
    torch.manual_seed(0)

    def make(*shape):
        return (sample(*shape) + 3).bfloat16().to(device, dtype)

    params = [make(), make(0, 3), make(7, 5).t(), make(40000)]
    optimizer = kind(params, lr=lr, fused=True, **options)
    for _ in range(3):
        for param in params:
            param.grad = torch.empty_like(param).copy_(make(*param.shape))
        optimizer.step()
    return to_cpu((params, list(optimizer.state.values())))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("kind", "options"), CASES)
def test_steps(kind, options, dtype, mode):
    actual = train(kind, options, "npu", dtype)
    assert_ran(op_of(kind), mode)
    expected = train(kind, options, "cpu", torch.float64)
    error = 8 * torch.finfo(dtype).eps
    torch.testing.assert_close(actual, expected, check_dtype=False, rtol=error, atol=4 * error)


@pytest.mark.parametrize("device", ["cpu", "npu"])
@pytest.mark.parametrize(("kind", "options"), CASES[1::2])
def test_a_tensor_for_the_learning_rate(kind, options, device):
    actual = train(kind, options, "npu", lr=torch.tensor(0.125, device=device))
    assert cardless.stats()["fallback"] == {}
    torch.testing.assert_close(actual, train(kind, options, "cpu", lr=0.125))


@pytest.mark.parametrize(("kind", "options"), CASES)
def test_a_scaler_skips_a_step_without_waiting(kind, options):
    def run(device, waiting):
        param = torch.linspace(-1, 1, 9).to(device).requires_grad_()
        optimizer = kind([param], lr=0.1, fused=True, **options)
        scaler = torch.amp.GradScaler(device)
        for factor in (1, math.inf, 2):
            optimizer.zero_grad()
            scaler.scale(param.square().sum() * factor).backward()
            with waiting():
                scaler.step(optimizer)
            scaler.update()
        return to_cpu((param, param.grad, optimizer.state[param])), scaler.get_scale()

    # Before 2.12 the scaler itself waits, to decide on a step of Adagrad.
    waiting = (
        held_stream if kind is not optim.Adagrad or has_torch("2.12") else contextlib.nullcontext
    )
    torch.testing.assert_close(run("npu", waiting), run("cpu", contextlib.nullcontext))


def test_a_refusal_changes_nothing():
    params = [torch.ones(3, device="npu"), torch.ones(3, device="npu")]
    grads = [torch.ones(3, device="npu"), torch.ones(1, device="npu")]
    flags = dict.fromkeys(["nesterov", "maximize", "is_first_step"], False)
    with pytest.raises(RuntimeError, match=r"grads of shape \[3\]"):
        torch._fused_sgd_(params, grads, [], weight_decay=0, momentum=0, lr=1, dampening=0, **flags)
    assert params[0].tolist() == [1, 1, 1]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("fault", [0, math.inf, -math.inf, math.nan])
def test_unscaling_finds_one_bad_gradient_in_any_layout(fault, dtype, mode):
    def unscale(grads, found, scale):
        torch._amp_foreach_non_finite_check_and_unscale_(grads, found, scale)
        return grads, found

    x = sample(131, 301, dtype=dtype)
    x[-1, -1] = fault
    for grad in (x, x.T, x[::2, ::3], x[:, :-1], x[-1, -1], x[:0]):
        grads = [sample(3, dtype=dtype), grad, sample(40, dtype=dtype)]
        actual = to_cpu(unscale(*to_npu((grads, torch.zeros(1), torch.tensor([0.25])))))
        expected = [each * 0.25 for each in grads], 1 - grad.isfinite().all().float().view(1)
        torch.testing.assert_close(actual, expected, equal_nan=True)
