"""A plugin of the first release means the same, whether it is built again or not.

sdk_v1.so is sdk_v1.cc as the first release's SDK built it, with GCC 12 for x86-64, stripped.
"""

import shutil
from pathlib import Path

import pytest
import torch
from support import assert_ran, build_op, sample, to_cpu

import cardless


@pytest.fixture(scope="module", params=["as released", "built again"])
def sdk(request, tmp_path_factory):
    # Both take one path, since two different files may not give the same operator.
    plugin = tmp_path_factory.getbasetemp() / "sdk.so"
    if request.param == "as released":
        shutil.copyfile(Path(__file__).with_name("sdk_v1.so"), plugin)
    else:
        build_op(Path(__file__).with_name("sdk_v1.cc"), plugin)
    cardless.load_plugin(plugin)
    return torch.ops.sdk


def test_the_functions_of_a_formula(sdk, mode):
    x, y = sample(99), sample(99).abs() + 1
    terms = [x.abs(), x.sign(), y.copysign(x), x.minimum(y) * x.clamp(min=0.5), x.round()]
    terms += [y.sqrt(), x.exp(), x.expm1(), y.log(), y.log1p(), x.tanh(), x.sigmoid(), x.sin()]
    terms += [y**x, x - y, x.where(x < y, -y) / 0.5]
    torch.testing.assert_close(sdk.maths(x.npu(), y.npu(), 0.5).cpu(), sum(terms))
    assert_ran("sdk::maths", mode)
    assert torch.equal(sdk.below(x.npu(), y.npu()).cpu(), x < y)


def test_a_gradient_and_a_reduction(sdk, mode):
    x, y = sample(4, 6), sample(6)
    leaf = y.npu().requires_grad_()
    sdk.times(x.npu(), leaf).sum().backward()
    torch.testing.assert_close(leaf.grad.cpu(), x.sum(0))
    torch.testing.assert_close(sdk.mean_square(x.npu(), [1]).cpu(), x.square().mean(1))
    assert_ran("sdk::mean_square", mode)


def test_what_a_plan_calls(sdk, mode):
    x = sample(4, 6)
    expected = [-x, torch.full_like(x, 2), x.prod(1, True), x @ x.T, x.sum(0), x.half()]
    expected += [x.T.flatten(), x[1].expand(4, 6), x.view(4, 2, 3), x[:2, 1]]
    torch.testing.assert_close(to_cpu(sdk.plans(x.npu())), expected)
    assert_ran("sdk::plans", mode)
    with pytest.raises(RuntimeError, match="the rank is 1"):
        sdk.plans(x[0].npu())


def test_what_a_plan_takes(sdk):
    tensors = [torch.ones(1).npu(), torch.ones(1).int().npu()]
    actual = sdk.arguments(tensors, None, 2, 0.5, "text", torch.half, 7, 3)
    expected = torch.full([2, 3], 0.5).half(), torch.tensor(7).int()
    torch.testing.assert_close(to_cpu(actual), expected)


def test_a_kernel(sdk):
    assert sdk.positives(torch.tensor([3.0, -1.0, 2.0]).npu()).tolist() == [0, 1]
    assert_ran("sdk::positives", "precompiled")
    with pytest.raises(RuntimeError, match="0 is at 1"):
        sdk.positives(torch.tensor([3.0, 0.0]).npu())
