"""FSDP in float16 scales its loss, with a scaler that was built without naming a device."""

import copy

import torch
import torch.distributed as dist
from ranks import on_ranks
from torch import nn
from torch.distributed import fsdp
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

import cardless

TINY = 2.0**-26  # Gradients of this size are zero in float16, unless they are scaled.


def training(rank, size, offloads):
    device = torch.device(rank)
    reference, inputs = nn.Linear(4, 2, bias=False), torch.randn(4, size, 4)
    model = fsdp.FullyShardedDataParallel(
        copy.deepcopy(reference),
        device_id=device,
        mixed_precision=fsdp.MixedPrecision(torch.float16, torch.float16),
        cpu_offload=fsdp.CPUOffload(offloads),
    )
    optimizer, reference_optimizer = (
        torch.optim.SGD(each.parameters(), 0.1 / TINY) for each in (model, reference)
    )
    scaler, scales = ShardedGradScaler(growth_interval=2), []
    for step, x in enumerate(inputs):
        optimizer.zero_grad()
        # Only the second output overflows, and only rank 1 holds the weights of that one.
        factors = torch.tensor([TINY, 1e4 if step == 1 else TINY])
        scaler.scale((model(x[rank].to(device)) * factors.to(device)).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        scales.append(scaler.get_scale())
        if step != 1:
            reference_optimizer.zero_grad()
            (reference(x).mean(0) * factors).sum().backward()
            reference_optimizer.step()
    assert scales == [65536, 32768, 32768, 65536], scales
    weight = model.state_dict()["weight"].cpu()
    torch.testing.assert_close(weight, reference.weight.detach(), atol=2e-3, rtol=0)
    assert cardless.findings() == [], cardless.findings()


def with_and_without_offloading(rank, size):
    for offloads in (False, True):
        training(rank, size, offloads)


def test_small_gradients_survive_and_all_ranks_skip_an_overflow():
    on_ranks(2, with_and_without_offloading)


def test_its_parameters_are_the_vendors():
    leading = ["npu"] if hasattr(torch, "npu") else []
    scaler = ShardedGradScaler(*leading, 8.0, 0.25)
    assert (scaler.is_enabled(), scaler.get_scale(), scaler.get_backoff_factor()) == (True, 8, 0.25)
    assert not ShardedGradScaler(enabled=False).is_enabled()


def test_a_cpu_program_needs_only_gloo():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        for scaler in (ShardedGradScaler(), ShardedGradScaler("cpu")):
            weight = torch.ones(2, requires_grad=True)
            scaler.scale(weight.sum()).backward()
            scaler.step(torch.optim.SGD([weight], 0.25))
            assert weight.tolist() == [0.75] * 2
    finally:
        dist.destroy_process_group()
