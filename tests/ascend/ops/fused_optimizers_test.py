"""The fused optimizers of `torch_npu.optim`."""

import copy
import math
from functools import partial

import pytest
import torch
from support import sample, to_cpu

import torch_npu
from torch_npu import optim

SHAPES = [(4, 50), (3,), (2, 3, 2)]
STEPS = 4
close = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-5, check_dtype=False)


def leaves(tensors, *where):
    return [tensor.detach().to(*where, copy=True).requires_grad_() for tensor in tensors]


def descend(optimizer, gradients):
    params = optimizer.param_groups[0]["params"]
    for step in gradients:
        optimizer.zero_grad()
        sum(
            (param * grad.to(param)).sum() for param, grad in zip(params, step, strict=True)
        ).backward()
        optimizer.step()
    return [param.detach().cpu() for param in params]


class ByFormula(torch.optim.Optimizer):
    """`formula` returns the change of a parameter. Missing entries of its state read as zero."""

    def __init__(self, params, formula):
        super().__init__(params, {})
        self.formula, self.count = formula, 0

    @torch.no_grad()
    def step(self):
        self.count += 1
        params = self.param_groups[0]["params"]
        norm = torch.nn.utils.get_total_norm([param.grad for param in params])
        for param in params:
            param += self.formula(param, param.grad, self.state[param], self.count, norm)


def moments(state, grad):
    state["m"] = 0.9 * state.get("m", 0) + 0.1 * grad
    state["v"] = 0.999 * state.get("v", 0) + 0.001 * grad**2
    return state["m"], state["v"]


def lamb(
    param, grad, state, step, norm, lr, weight_decay=0, adam=False, use_global_grad_norm=False
):
    m, v = moments(state, grad / max(norm, 1) if use_global_grad_norm else grad)
    update = m / (v.sqrt() + 1e-6) + weight_decay * param
    return -lr * update * (1 if adam else min(param.norm(), 10) / update.norm())


def bert(param, grad, state, step, norm, lr, t_total=-1, warmup=-1, schedule="warmup_linear"):
    m, v = moments(state, grad * min(1 / norm, 1))
    if t_total != -1:
        x = (step - 1) / t_total
        shares = {"linear": (x - 1) / (warmup - 1), "constant": 1, "poly": (1 - x) ** 0.5}
        shares["cosine"] = math.cos(math.pi * x / 2) ** 2
        lr *= x / warmup if x < warmup else shares[schedule.removeprefix("warmup_")]
    return -lr * (m / (v.sqrt() + 1e-6) + 0.01 * param)


def adamp(param, grad, state, step, norm, lr, weight_decay, delta, nesterov=False):
    m, v = moments(state, grad)
    update = (0.9 * m + 0.1 * grad if nesterov else m) / ((v / (1 - 0.999**step)).sqrt() + 1e-8)
    for rows in (len(param), 1) if param.dim() > 1 else ():
        p, g, u = (t.reshape(rows, -1) for t in (param, grad, update))
        if torch.cosine_similarity(p, g).abs().max() < delta / p.shape[1] ** 0.5:
            update = (u - p * (p * u).sum(1, True) / (p * p).sum(1, True)).view(param.shape)
            weight_decay *= 0.1
            break
    return -lr * (weight_decay * param + update / (1 - 0.9**step))


def rmsprop_tf(param, grad, state, step, norm, lr, weight_decay, momentum=0, **flags):
    decoupled = flags.get("decoupled_decay", False)
    grad = grad if decoupled else grad + weight_decay * param
    state["v"] = 0.9 * state.get("v", 1) + 0.1 * grad**2
    state["m"] = 0.9 * state.get("m", 0) + 0.1 * grad * flags.get("centered", False)
    state["b"] = momentum * state.get("b", 0) + grad / (state["v"] - state["m"] ** 2 + 1e-10).sqrt()
    return -lr * state["b"] - decoupled * weight_decay * param


ADAM = {"step", "exp_avg", "exp_avg_sq"}
RMS = {"step", "square_avg"}
FULL_RMS = RMS | {"momentum_buffer", "grad_avg"}
DECAY = {"weight_decay": 0.1}
CASES = [
    ("SGD", None, set(), {}),
    ("SGD", None, {"momentum_buffer"}, DECAY | {"momentum": 0.9, "dampening": 0.2}),
    ("SGD", None, {"momentum_buffer"}, {"momentum": 0.9, "nesterov": True}),
    ("Adam", None, ADAM, DECAY),
    ("AdamW", None, ADAM, {}),
    ("AdamW", None, ADAM | {"max_exp_avg_sq"}, {"amsgrad": True, "betas": (0.5, 0.5)}),
    ("Adadelta", None, RMS | {"acc_delta"}, DECAY),
    ("RMSprop", None, RMS, DECAY),
    ("RMSprop", None, FULL_RMS, {"momentum": 0.5, "centered": True}),
    ("RMSpropTF", rmsprop_tf, RMS, DECAY | {"decoupled_decay": True}),
    ("RMSpropTF", rmsprop_tf, FULL_RMS, DECAY | {"momentum": 0.5, "centered": True}),
    (
        "RMSpropTF",
        rmsprop_tf,
        RMS | {"momentum_buffer"},
        DECAY | {"momentum": 0.5, "lr_in_momentum": False},
    ),
    ("Lamb", lamb, ADAM, DECAY),
    ("Lamb", lamb, ADAM, {"adam": True, "use_global_grad_norm": True}),
    ("AdamP", adamp, ADAM, DECAY | {"delta": 1.0}),
    ("AdamP", adamp, ADAM, DECAY | {"delta": 2.0, "nesterov": True}),
    ("BertAdam", bert, ADAM, {}),
    *(
        ("BertAdam", bert, ADAM, {"t_total": 5, "warmup": 0.3, "schedule": f"warmup_{schedule}"})
        for schedule in ("linear", "constant", "poly", "cosine")
    ),
]


@pytest.mark.filterwarnings("ignore:cardless goes on.*raises a")
@pytest.mark.parametrize(("name", "formula", "keys", "options"), CASES)
def test_steps_match_and_resume_from_a_state_dict(name, formula, keys, options):
    options = options | {"lr": 0.05}
    start, *gradients = ([sample(*shape) for shape in SHAPES] for _ in range(1 + STEPS))
    exact = leaves(start, torch.float64)
    if formula:
        reference = ByFormula(exact, partial(formula, **options))
    else:
        reference = getattr(torch.optim, name)(exact, **options)
    expected = descend(reference, gradients)

    make = partial(getattr(optim, f"NpuFused{name}"), **options)
    first = make(leaves(start, "npu"))
    resumed = make(leaves(descend(first, gradients[:2]), "npu"))
    saved = to_cpu(first.state_dict())
    assert set(saved["state"].get(0, ())) == keys
    assert "step" not in keys or saved["state"][0]["step"] == 2
    resumed.load_state_dict(saved)
    for optimizer in copy.deepcopy(first), first, resumed:
        close(descend(optimizer, gradients[2:]), expected)


def with_gradients(*dtypes, device="npu"):
    params = [sample(2, 3, dtype=dtype).to(device).requires_grad_() for dtype in dtypes]
    for param in params:
        param.grad = sample(2, 3).to(param)
    return params


def test_the_combined_buffers_are_the_parameters_and_gradients():
    params = with_gradients(torch.float32, torch.float16, torch.float32)
    optimizer = optim.NpuFusedSGD([{"params": params[:2]}, {"params": params[2:]}], lr=0.1)
    assert optimizer.get_combined_params() == [None, None]
    optimizer.step()
    for buffers, value in (optimizer.get_combined_params(), 2), (optimizer.get_combined_grads(), 3):
        assert [(t.dtype, t.shape) for t in buffers] == [(torch.float32, (12,)), (torch.half, (6,))]
        for buffer in buffers:
            buffer.fill_(value)
    assert all((param == 2).all() and (param.grad == 3).all() for param in params)
    optimizer.zero_grad()
    assert not any(param.grad.any() for param in params)


@pytest.mark.parametrize(("limit", "order"), [(1, 2), (99, 2), (0.5, math.inf), (1, 1)])
def test_clipping(limit, order):
    params = with_gradients(torch.float32, torch.float16)
    grads = [param.grad.cpu().double() for param in params]
    norm = torch.cat(grads).flatten().norm(order)
    close(optim.NpuFusedAdam(params).clip_grad_norm_fused_(limit, order).cpu(), norm)
    close([p.grad.cpu() for p in params], [g * min(1, limit / norm) for g in grads], rtol=2e-3)


def test_a_grad_scaler_unscales_and_skips():
    param = torch.ones(3, device="npu", requires_grad=True)
    optimizer, scaler = optim.NpuFusedSGD([param], lr=0.25), torch_npu.npu.amp.GradScaler(8.0)
    for factor in 1, math.inf, 2:
        optimizer.zero_grad()
        scaler.scale(param.sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
    assert (param.tolist(), scaler.get_scale()) == ([0.25] * 3, 4)


def test_new_gradient_tensors_are_used_with_a_warning():
    (param,) = with_gradients(torch.float32)
    optimizer = optim.NpuFusedSGD([param], lr=1)
    optimizer.step()
    param.grad = param.detach().clone()
    with pytest.warns(UserWarning, match="model.zero_grad"):
        optimizer.step()
    assert not param.any()


def test_only_some_give_the_closure_gradients():
    params = with_gradients(torch.float32)
    assert not optim.NpuFusedAdam(params).step(torch.is_grad_enabled)
    assert optim.NpuFusedLamb(params).step(torch.is_grad_enabled)


def test_refusals():
    params = with_gradients(torch.float32)
    with pytest.raises(TypeError, match="float32 or float16"):
        optim.NpuFusedAdamW(with_gradients(torch.bfloat16)).step()
    with pytest.raises(RuntimeError, match="on the NPU"):
        optim.NpuFusedAdamW(with_gradients(torch.float32, device="cpu")).step()
    with pytest.raises(ValueError, match="set_to_none"):
        optim.NpuFusedAdamW(params).zero_grad(set_to_none=True)
    with pytest.raises(NotImplementedError):
        optim.NpuFusedOptimizerBase(params, {}).step()
    for make, options in [
        (optim.NpuFusedSGD, {}),
        (optim.NpuFusedSGD, {"lr": 1, "nesterov": True}),
        (optim.NpuFusedAdam, {"betas": (0.9, 1)}),
        (optim.NpuFusedAdadelta, {"rho": 2}),
        (optim.NpuFusedRMSpropTF, {"alpha": -1}),
        (optim.NpuFusedBertAdam, {"lr": 1, "warmup": 1}),
        (optim.NpuFusedBertAdam, {"lr": 1, "schedule": "steps"}),
    ]:
        with pytest.raises(ValueError, match=r"required|nesterov|Invalid"):
            make(params, **options)
