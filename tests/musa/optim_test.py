"""The fused optimizers, against PyTorch's on the CPU and against LAMB's formula in float64."""

import copy

import pytest
import torch

import cardless
from torch_musa.multi_tensor_apply import multi_tensor_applier
from torch_musa.optim import FusedAdam, FusedAdamW, FusedLAMB
from torch_musa.utils import ext_loader

SHAPES = (5, 37), (3,), ()
ADAMS = [(FusedAdam, torch.optim.Adam), (FusedAdamW, torch.optim.AdamW)]
l2norm = ext_loader.load_ext("_ext", "multi_tensor_l2norm").multi_tensor_l2norm


def parameters(dtype=torch.float32):
    """On the device, and the same in float64 on the CPU."""
    values = [torch.randn(shape).to(dtype) for shape in SHAPES]
    return [v.musa().requires_grad_() for v in values], [v.double() for v in values]


def give_gradients(actual, expected, scale=1):
    for ours, theirs in zip(actual, expected, strict=True):
        grad = (torch.randn(ours.shape) * scale).to(ours.dtype)
        ours.grad, theirs.grad = grad.musa(), grad.double()


def assert_same(actual, expected, error=1e-5):
    actual = [param.detach().cpu().double() for param in actual]
    torch.testing.assert_close(actual, expected, rtol=error, atol=error)


@pytest.mark.parametrize(("fused", "plain"), ADAMS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lr": 0.1, "weight_decay": 0.3, "betas": (0.5, 0.6), "eps": 0.1},
        {"lr": 0.1, "betas": (0.5, 0.6), "amsgrad": True, "maximize": True},
        {"lr": torch.tensor(0.1)},
    ],
)
def test_adam(mode, fused, plain, options):
    actual, expected = parameters()
    optimizers = fused(actual, **options), plain(expected, **options)
    for _ in range(4):
        give_gradients(actual, expected)
        for optimizer in optimizers:
            optimizer.step()
    assert_same(actual, expected)
    assert cardless.stats()[mode][f"aten::_fused_{plain.__name__.lower()}_"] == 4


@pytest.mark.parametrize(("fused", "plain"), ADAMS)
@pytest.mark.parametrize(("capturable", "home"), [(False, "cpu"), (True, "musa")])
def test_adam_unscales_and_skips_an_overflow(fused, plain, capturable, home):
    actual, expected = parameters()
    ours, theirs = fused(actual, 0.1, eps=1, capturable=capturable), plain(expected, 0.1, eps=1)
    scaler = torch.amp.GradScaler("musa", init_scale=64)
    for factor in 1, torch.inf, 1:
        ours.zero_grad()
        scaler.scale(sum(param.square().sum() for param in actual) * factor).backward()
        scaler.step(ours)
        scaler.update()
    for _ in range(2):
        for param in expected:
            param.grad = 2 * param
        theirs.step()
    assert_same(actual, expected)
    step = ours.state[actual[0]]["step"]
    assert (step.item(), step.device.type, scaler.get_scale()) == (2, home, 32)


@pytest.mark.parametrize("fused", [FusedAdam, FusedAdamW, FusedLAMB])
def test_a_checkpoint_resumes(fused):
    first, unused = parameters()
    optimizer = fused(first, lr=0.1, weight_decay=0.5)
    give_gradients(first, unused)
    optimizer.step()
    saved = copy.deepcopy(optimizer.state_dict())
    saved["param_groups"][0].pop("decoupled_weight_decay", None)  # The card's has none.
    second = [param.detach().clone() for param in first]
    resumed = fused(second)
    resumed.load_state_dict(saved)
    give_gradients(first, unused)
    for param, twin in zip(first, second, strict=True):
        twin.grad = param.grad.clone()
    assert (optimizer.step(lambda: 7), resumed.step()) == (7, None)
    torch.testing.assert_close(second, first, rtol=0, atol=0)
    assert all(state["step"].is_cpu for state in resumed.state.values() if "step" in state)


def lamb(params, moments, step, *, lr, weight_decay=0.01, max_grad_norm=1, **switches):
    """Gives the directions."""
    norm = torch.cat([param.grad.flatten() for param in params]).norm()
    decoupled = switches.get("adam_w_mode", True)
    directions = []
    for param, (mean, square) in zip(params, moments, strict=True):
        grad = param.grad / max(norm / max_grad_norm, 1) + (not decoupled) * weight_decay * param
        mean.copy_(0.9 * mean + (0.1 if switches.get("grad_averaging", True) else 1) * grad)
        square.copy_(0.999 * square + 0.001 * grad**2)
        if switches.get("bias_correction", True):
            mean, square = mean / (1 - 0.9**step), square / (1 - 0.999**step)
        directions.append(mean / (square.sqrt() + 1e-6) + decoupled * weight_decay * param)
        adapts = (weight_decay or switches.get("use_nvlamb")) and param.norm()
        param -= lr * (param.norm() / directions[-1].norm() if adapts else 1) * directions[-1]
    return directions


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        (torch.float32, {}),
        (torch.float32, {"weight_decay": 0}),
        (torch.float32, {"weight_decay": 0, "use_nvlamb": True}),
        (torch.float32, {"weight_decay": 0.5, "adam_w_mode": False}),
        (torch.float32, {"weight_decay": 0, "bias_correction": False, "grad_averaging": False}),
        (torch.float32, {"max_grad_norm": 20}),
        (torch.float16, {"max_grad_norm": 1000}),
    ],
)
def test_lamb(mode, dtype, options):
    actual, expected = parameters(dtype)
    actual[1].detach().zero_(), expected[1].zero_()  # It has no trust ratio.
    optimizer = FusedLAMB([{"params": actual[:1]}, {"params": actual[1:]}], lr=0.1, **options)
    moments = [(torch.zeros_like(param), torch.zeros_like(param)) for param in expected]
    for step in 1, 2, 3:
        give_gradients(actual, expected, scale=step)
        optimizer.step()
        directions = lamb(expected, moments, step, lr=0.1, **options)
    error = 1e-4 if dtype == torch.float32 else 1e-2
    assert_same(actual, expected, error)
    assert_same([param.grad for param in actual], directions, error)
    assert "aten::sqrt" in cardless.stats()[mode]
    assert cardless.stats()["fallback"] == {}


def test_lamb_drops_gradients_unless_both_switches_say_not_to():
    params, unused = parameters()
    give_gradients(params, unused)
    copy.deepcopy(FusedLAMB(params, set_grad_none=False)).zero_grad()
    FusedLAMB(params, set_grad_none=False).zero_grad(set_to_none=False)
    assert not params[0].grad.any()
    optimizer = FusedLAMB(params)
    optimizer.zero_grad(set_to_none=False)
    optimizer.step()
    assert (params[0].grad, optimizer.param_groups[0]["step"], optimizer.state) == (None, 1, {})


def test_l2norm_is_in_float32_and_flags_an_overflow():
    flag = torch.zeros(1, dtype=torch.int32, device="musa")
    tensors = [torch.full((4,), value, dtype=torch.float16, device="musa") for value in (3e4, 4e4)]
    total, each = multi_tensor_applier(l2norm, flag, [tensors], True)
    torch.testing.assert_close(torch.cat([total, each]).cpu(), torch.tensor([1e5, 6e4, 8e4]))
    assert flag.item() == 0
    _, each = multi_tensor_applier(l2norm, flag, [[tensors[0] * 4]], False)
    assert (flag.item(), each.numel()) == (1, 0)


def with_gradient(device="musa", dtype=torch.float32):
    param = torch.ones(2, device=device, dtype=dtype)
    param.grad = torch.ones_like(param)
    return [param]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FusedAdam(with_gradient(), lr=-1), "learning rate"),
        (lambda: FusedAdamW(with_gradient(), differentiable=True), "FusedAdamW.*differentiable"),
        (lambda: FusedAdam([torch.arange(2)]), "floating point"),
        (lambda: FusedAdam(with_gradient("cpu")).step(), "on a MUSA device"),
        (lambda: FusedLAMB(with_gradient(), amsgrad=True), "AMSGrad"),
        (lambda: FusedLAMB(with_gradient(dtype=torch.bfloat16)).step(), "fp16 and fp32"),
        (lambda: FusedLAMB(with_gradient("cpu")).step(), "one is on cpu"),
        (lambda: multi_tensor_applier(l2norm, None, [[]], False), "length above 0"),
        (lambda: ext_loader.load_ext("_ext", ["absent"]), "absent not found"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, RuntimeError, AssertionError), match=message):
        call()
