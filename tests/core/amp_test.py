import math

import pytest
import torch
import torch.nn.functional as F
from support import assert_ran


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_follows_the_vendors_lists(dtype, mode):
    x = torch.rand(8, 8).npu().requires_grad_()
    with torch.autocast("npu", dtype):
        low = x @ x
        assert low.dtype == low.relu().dtype == low.sum(dtype=dtype).dtype == dtype
        assert low.exp().dtype == low.softmax(0).dtype == low.sum().dtype == torch.float32
        assert torch.addcmul(low, low, x).dtype == torch.float32
        assert (x.cpu() @ x.cpu()).dtype == torch.float32
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            F.binary_cross_entropy(x, x)
    low.sum().backward()
    assert x.grad.dtype == torch.float32
    torch.testing.assert_close(low.cpu().float(), x.cpu() @ x.cpu(), rtol=2e-2, atol=0)


def scales_and_weights(scaler, device):
    weight = torch.ones(3, device=device, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0.5)
    history = []
    for factor in (1, 2, math.inf, 1, 1, math.nan):
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        history.append((scaler.get_scale(), weight[0].item()))
    return history


def test_both_scalers_match_the_cpus(mode):
    expected = scales_and_weights(torch.amp.GradScaler("cpu", growth_interval=2), "cpu")
    assert scales_and_weights(torch.amp.GradScaler("npu", growth_interval=2), "npu") == expected
    assert scales_and_weights(torch.npu.amp.GradScaler(growth_interval=2), "npu") == expected
    assert_ran("aten::_amp_foreach_non_finite_check_and_unscale_", mode)


def test_a_static_scaler_keeps_its_scale_and_skips_nothing():
    scaler = torch.npu.amp.GradScaler(8.0, growth_interval=2, dynamic=False)
    assert scales_and_weights(scaler, "npu")[:3] == [(8, 0.5), (8, -0.5), (8, -math.inf)]
    assert scaler.state_dict()["dynamic"] is False
