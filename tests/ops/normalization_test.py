import functools

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, assert_ran, check, has_torch, loose, sample, with_gradients

import torch_npu


def rms_norm(x, gamma):
    if x.is_npu:
        return torch_npu.npu_rms_norm(x, gamma, 1e-3)[0]
    return F.rms_norm(x, gamma.shape, gamma, 1e-3)


NORMS = [
    ("aten::native_layer_norm", lambda x, *p: F.layer_norm(x, (6, 37), *p), [(6, 37)] * 2),
    ("aten::native_layer_norm", lambda x: F.layer_norm(x, (37,)), []),
    ("aten::native_group_norm", lambda x, *p: F.group_norm(x, 3, *p), [(6,)] * 2),
    ("aten::native_group_norm", lambda x: F.group_norm(x, 6), []),
    ("aten::_weight_norm_interface", torch._weight_norm, [(5, 1, 1)]),
    ("npu::npu_rms_norm", rms_norm, [(6, 37)]),
]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("op", "function", "shapes"), NORMS)
def test_norms_and_their_gradients(op, function, shapes, dtype, mode):
    if function is torch._weight_norm and dtype == torch.float16 and not has_torch("2.8"):
        pytest.skip("PyTorch composes it from other operators")
    parameters = [sample(*shape, dtype=dtype) for shape in shapes]
    how = {"op": f"{op}_backward", "path": mode, "exact": dtype, **loose(dtype)}
    for x in (sample(5, 6, 37, dtype=dtype), sample(5, 37, 6, dtype=dtype).mT):
        check(with_gradients(function), x, *parameters, **how)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_norms_save_their_statistics_in_float32_as_the_card_does(dtype, mode):
    x = (sample(9, 40) + 3).to(dtype)
    gain = torch.ones(40, dtype=dtype).npu()
    for axis, (_, mean, rstd) in [
        (1, torch.native_layer_norm(x.npu(), (40,), gain, None, 1e-5)),
        (0, torch.native_batch_norm(x.npu(), gain, None, None, None, True, 0.1, 1e-5)),
    ]:
        variance, expected = torch.var_mean(x.double(), axis, correction=0)
        torch.testing.assert_close(mean.cpu().flatten(), expected.float())
        torch.testing.assert_close(rstd.cpu().flatten(), (variance + 1e-5).rsqrt().float())
    outputs = tuple(gain.new_empty(0) for _ in range(3))
    torch.native_batch_norm(x.npu(), gain, None, None, None, True, 0.1, 1e-5, out=outputs)
    torch.testing.assert_close(outputs[1].cpu(), x.double().mean(0).to(dtype))


def test_a_large_mean_does_not_cancel_the_variance(mode):
    x = sample(3, 500) + 1000
    how = {"path": mode, "exact": torch.float32, "rtol": 1e-3, "atol": 1e-3}
    check(lambda x: F.layer_norm(x, (500,)), x, op="aten::native_layer_norm", **how)
    check(lambda x: torch.var_mean(x, 1), x, op="aten::var_mean", **how)


@pytest.mark.parametrize("dtype", FLOATS)
def test_statistics(dtype, mode):
    x = sample(5, 38, 7, dtype=dtype)[:, ::2]
    how = {"path": mode, "exact": dtype, **loose(dtype)}
    for order in (0, 1, 2, 3.5, -1, torch.inf, -torch.inf):
        norm = functools.partial(torch.linalg.vector_norm, ord=order, dim=(0, 2))
        check(norm, x, op="aten::linalg_vector_norm", **how)
    check(lambda x: (x.std(1), x.std(correction=0), x[:1].std(0)), x, op="aten::std", **how)
    check(lambda x: (x.prod(0), x[:0].prod()), x, op="aten::prod", **how)
    check(lambda x: x.sqrt().nansum(1), x, op="aten::nansum", **how)
    check(lambda x: tuple(x.aminmax(dim=1)), x, op="aten::aminmax", **how)
    check(lambda x: x.relu().count_nonzero(1), x, op="aten::count_nonzero", **how)
    check(lambda x: x.renorm(2, 1, 5), x, op="aten::renorm", **how)


def test_the_steps_of_sync_batch_norm_make_a_batch_norm_of_all_replicas(mode):
    x, grad = sample(7, 4, 9) + 2, sample(7, 4, 9)
    weight, bias, running = sample(4), sample(4), [sample(4), sample(4).abs()]
    tracked = [statistic.npu() for statistic in running]
    leaves = [tensor.requires_grad_() for tensor in (x, weight, bias)]
    y = F.batch_norm(x, *running, weight, bias, training=True, momentum=0.3, eps=1e-3)
    expected = [y, *torch.autograd.grad(y, leaves, grad), *running]

    x, grad, weight, bias = (tensor.detach().npu() for tensor in (x, grad, weight, bias))
    parts = [torch.batch_norm_stats(part, 1e-3) for part in x.split([2, 5])]
    means, invstds = map(torch.stack, zip(*parts, strict=True))
    counts = torch.tensor([18, 45], dtype=torch.int32).npu()
    pooled = torch.batch_norm_gather_stats_with_counts(
        x, means, invstds, *tracked, 0.3, 1e-3, counts.float()
    )
    y = torch.batch_norm_elemt(x, weight, bias, *pooled, 1e-3)
    sums = torch.batch_norm_backward_reduce(grad, x, *pooled, weight, True, True, True)
    of_x = torch.batch_norm_backward_elemt(grad, x, *pooled, weight, *sums[:2], counts)
    actual = [y, of_x, *sums[2:], *tracked]
    torch.testing.assert_close(actual, expected, check_device=False, **loose(torch.float32))
    assert_ran("aten::batch_norm_backward_elemt", mode)


@pytest.mark.parametrize(("shape", "dim"), [((7,), 0), ((1, 40), 0), ((5, 1), 1), ((3, 4, 150), 2)])
def test_weight_norm_along_the_first_or_last_dimension(shape, dim, mode):
    v = sample(*shape)
    function = with_gradients(lambda v, g: torch._weight_norm(v, g, dim))
    g = torch.norm_except_dim(sample(*shape), 2, dim).reshape(
        [size if i == dim else 1 for i, size in enumerate(shape)]
    )
    how = {"op": "aten::_weight_norm_interface_backward", "path": mode, **loose(v.dtype)}
    check(function, v, g, exact=v.dtype, **how)
