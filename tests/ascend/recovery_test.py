"""A program meets a fault of the device, and recovers as it would on the card."""

import pytest
import torch
import torch.distributed as dist
from distributed.ranks import on_ranks

import torch_npu
from cardless.debug import inject_device_fault
from torch_npu.npu import _recovery


@pytest.fixture(autouse=True)
def _restarted():
    yield
    torch.npu.restart_device(0)
    _recovery.set_npu_tensor_unsafe_check_flag(False)


def test_a_stopped_device_raises_until_it_is_restarted(mode):
    x, other = torch.ones(2).npu(), torch.ones(2, device="npu:1")
    x[torch.tensor([5]).npu()]  # The restart drops this call's late error.
    assert torch.npu.stop_device(0) == 0
    for use in (x.exp, x.cpu, torch.npu.synchronize):
        with pytest.raises(RuntimeError, match="FORCE STOP, error code is 107022"):
            use()
    assert (other + 1).tolist() == [2, 2]
    torch.npu.restart_device(0)
    assert (x + 1).tolist() == [2, 2]


def test_a_memory_error_is_located_and_destroys_the_values():
    weight = torch.ones(4).npu()
    assert (torch.npu.check_uce_in_memory(0), torch.npu.stress_detect()) == (0, 0)
    inject_device_fault("uce", weight)
    with pytest.raises(RuntimeError, match="UCE ERROR"):
        weight.sum()
    assert (torch.npu.check_uce_in_memory(0), torch.npu.stress_detect()) == (3, 2)
    torch.npu.restart_device(0)
    assert weight.isnan().all()
    inject_device_fault("uce", torch.ones(4).npu())
    assert torch.npu.check_uce_in_memory(0) == 2
    inject_device_fault("uce")
    assert torch.npu.check_uce_in_memory(0) == 1
    with pytest.raises(ValueError, match="'hbm-ecc'"):
        inject_device_fault("fire")


def test_old_tensors_are_unsafe_after_a_rebuild_until_they_are_loaded():
    weight, elsewhere = torch.ones(2).npu(), torch.ones(2, device="npu:1")
    torch.npu.restart_device(0, rebuild_all_resources=True)
    with pytest.raises(RuntimeError, match="unsafe data"):
        weight * 2
    assert (elsewhere * 2).tolist() == [2, 2]
    weight.copy_(torch.full((2,), 3.0))
    assert (weight * 2).tolist() == [6, 6]


def _recover(rank, size, rebuild_link):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False).npu())
    x = torch.full((1,), rank + 1.0).npu()
    if rank == 1:
        inject_device_fault("link")
    with pytest.raises(RuntimeError, match="HCCS LINK ERROR" if rank else "FORCE STOP"):  # noqa: PT012
        dist.all_reduce(x.clone())
        torch.npu.synchronize()
    torch.npu.stop_device(rank)
    torch.npu.restart_device(rank)
    torch_npu.distributed.reinit_process_group(rebuild_link=rebuild_link)
    model(x).backward()
    assert model.module.weight.grad.item() == 1.5


@pytest.mark.parametrize("rebuild_link", [True, False])
def test_training_goes_on_in_the_same_group_after_a_fault(rebuild_link):
    on_ranks(2, _recover, rebuild_link)
