"""The operators of manifold-constrained hyper-connections, and their gradients."""

from functools import partial

import pytest
import torch
from support import sample, with_gradients
from vendor_support import HALVES, assert_refused, check_formula

import torch_npu

N, WIDTH = 4, 32
TOKENS = pytest.mark.parametrize("tokens", [(5,), (2, 3)])


def pre(x, phi, alpha, bias, gamma=None):
    inverse_rms = (x.square().mean((-2, -1)) + 0.1).rsqrt()
    mix = (x if gamma is None else x * gamma).flatten(-2) @ phi.T
    gains = alpha.repeat_interleave(torch.tensor([N, N, N * N][: len(alpha)]))
    logits = mix * inverse_rms[..., None] * gains + bias
    reads, writes = logits[..., :N].sigmoid() + 0.01, 2 * logits[..., N : 2 * N].sigmoid()
    mixing = logits[..., 2 * N :].unflatten(-1, (N, N)) if len(alpha) == 3 else x.new_zeros(1)
    return (reads[..., None] * x).sum(-2), writes, mixing, inverse_rms, mix, reads


def device_pre(x, phi, alpha, bias, gamma=None, out_flag=1):
    options = {"gamma": gamma, "norm_eps": 0.1, "hc_eps": 0.01, "out_flag": out_flag}
    return torch_npu.npu_mhc_pre(x, phi, alpha, bias, **options)


def pre_arguments(tokens, dtype, parts):
    gates = 2 * N + (parts == 3) * N * N
    x = sample(*tokens, N, WIDTH, dtype=dtype)
    return x, sample(gates, N * WIDTH) / 10, sample(parts), sample(gates)


@TOKENS
@pytest.mark.parametrize(
    ("dtype", "parts", "has_gamma"), [(HALVES[0], 3, True), (HALVES[1], 2, False)]
)
def test_pre(mode, tokens, dtype, parts, has_gamma):
    arguments = *pre_arguments(tokens, dtype, parts), *[sample(N, WIDTH)] * has_gamma
    check = partial(check_formula, op="npu::npu_mhc_pre", path=mode)
    check(device_pre, pre, *arguments, dtypes=[dtype] + [torch.float32] * 5)
    check(partial(device_pre, out_flag=0), lambda *a: pre(*a)[:3] + (None,) * 3, *arguments)

    def joined(function):
        return with_gradients(lambda *a: torch.cat([r.flatten() for r in function(*a)[:3]]))

    check(joined(device_pre), joined(pre), *arguments)


def test_pre_may_round_to_hf32():
    x, phi, alpha, bias = (each.npu() for each in pre_arguments((5,), torch.half, 3))
    rounded = phi.sign() * (phi.abs() + 0.01).half()
    near = rounded * (1 + 2**-14)
    mix = torch_npu.npu_mhc_pre(x, near, alpha, bias, out_flag=1, inner_precise=1)[4]
    assert torch.equal(mix, torch_npu.npu_mhc_pre(x, rounded, alpha, bias, out_flag=1)[4])


def test_post_takes_no_tokens():
    shapes = (0, N, WIDTH), (0, N, N), (0, WIDTH), (0, N)
    x, mixing, output, writes = (sample(*shape).npu() for shape in shapes)
    assert torch_npu.npu_mhc_post(x.half(), mixing, output.half(), writes).cpu().shape == x.shape


def test_pre_backward_adds_the_gradient_from_post():
    x, phi, alpha, bias = (each.npu() for each in pre_arguments((5,), torch.half, 3))
    *outputs, inverse_rms, mix, reads = device_pre(x, phi, alpha, bias)
    zeros = map(torch.zeros_like, outputs)
    grad_x, *_ = torch_npu.npu_mhc_pre_backward(
        x, phi, alpha, *zeros, inverse_rms, mix, reads, outputs[1], grad_x_post=x
    )
    assert torch.equal(grad_x.cpu(), x.cpu())


@TOKENS
@pytest.mark.parametrize("mixes", [True, False])
def test_post(mode, tokens, mixes):
    def formula(x, output, writes, mixing=None):
        return (x if mixing is None else mixing.mT @ x) + writes[..., None] * output[..., None, :]

    def post(x, output, writes, mixing=None):
        return torch_npu.npu_mhc_post(x, mixing, output, writes)

    arguments = sample(*tokens, N, WIDTH).half(), sample(*tokens, WIDTH).half(), sample(*tokens, N)
    arguments += (sample(*tokens, N, N),) * mixes
    functions = with_gradients(post), with_gradients(formula)
    check_formula(*functions, *arguments, op="npu::npu_mhc_post", path=mode)


@pytest.mark.parametrize(
    ("shape", "iterations"), [((5, 4, 4), 20), ((2, 3, 6, 6), 1), ((3, 8, 8), 3)]
)
def test_sinkhorn(mode, shape, iterations):
    def formula(x):
        x = x.softmax(-1) + 0.01
        for dim in [-2] + [-1, -2] * (iterations - 1):
            x = x / (x.sum(dim, keepdim=True) + 0.01)
        return x

    def sinkhorn(x, out_flag=1):
        return torch_npu.npu_mhc_sinkhorn(x, eps=0.01, num_iters=iterations, out_flag=out_flag)[0]

    check = partial(check_formula, op="npu::npu_mhc_sinkhorn", path=mode)
    check(with_gradients(sinkhorn), with_gradients(formula), sample(*shape))
    check(partial(sinkhorn, out_flag=0), formula, sample(*shape))


def test_refusals():
    x, phi, alpha, bias = pre_arguments((5,), torch.half, 3)
    assert_refused("`phi` has the shape", device_pre, x, phi[1:], alpha, bias)
    assert_refused("`h_post`", torch_npu.npu_mhc_post, x, None, x[:, 0], sample(5, 3))
    assert_refused("`x` has the shape", torch_npu.npu_mhc_sinkhorn, sample(2, 4, 6))
    unsaved = with_gradients(lambda *a: device_pre(*a, out_flag=0)[0])
    assert_refused("out_flag=1", unsaved, x, phi, alpha, bias)
    unsaved = with_gradients(lambda x: torch_npu.npu_mhc_sinkhorn(x)[0])
    assert_refused("out_flag=1", unsaved, sample(2, 4, 4))
