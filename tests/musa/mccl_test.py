"""What `mccl` does otherwise than `hccl`, whose tests cover what they share."""

import copy

import pytest
import torch
import torch.distributed as dist
from distributed.ranks import on_ranks
from support import run_python, run_script
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

from torch_musa.testing import common_fsdp


def reduces(rank, size):
    assert dist.get_backend() == "mccl"
    assert isinstance(dist.group.WORLD._get_backend(torch.device("musa")), dist.ProcessGroupMCCL)
    precise = torch.tensor([1 + 2**-40 * rank], dtype=torch.float64).musa()
    dist.all_reduce(precise, dist.ReduceOp.AVG)
    assert precise.item() == 1 + 2**-41
    flags = torch.tensor([rank == 0, False]).musa()
    dist.all_reduce(flags)
    assert flags.tolist() == [True, False]

    for tensor, op, phrase in [
        (flags.short(), dist.ReduceOp.SUM, "not supported for MCCL process group"),
        (flags, dist.ReduceOp.AVG, "Cannot use ReduceOp.AVG with Boolean inputs"),
        (flags.int(), dist.ReduceOp.BOR, "Unexpected ReduceOp"),
        (torch.ones(4).musa()[::2], dist.ReduceOp.SUM, "Tensors must be contiguous"),
    ]:
        with pytest.raises(RuntimeError, match=phrase):
            dist.all_reduce(tensor, op)


def test_its_dtypes_and_reductions():
    on_ranks(2, reduces)


def trains(rank, size):
    reference, x = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 2)), torch.randn(size, 4)
    models = [
        wrap(copy.deepcopy(reference).musa())
        for wrap in (nn.parallel.DistributedDataParallel, FullyShardedDataParallel, fully_shard)
    ]
    for model, batch in [(reference, x), *((model, x[rank, None].musa()) for model in models)]:
        optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
        model(batch).square().mean().backward()
        optimizer.step()
    for model in models:
        torch.testing.assert_close(model(x.musa()).cpu(), reference(x))


def test_ddp_and_fsdp_take_the_step_of_one_process():
    on_ranks(2, trains)


class ShardedTest(common_fsdp.FSDPTest):
    def test_parity_holds_until_a_weight_changes(self):
        torch.manual_seed(0)
        whole = nn.Linear(4, 6).musa()
        sharded = fully_shard(copy.deepcopy(whole), mesh=self._device_mesh_plan())
        for model in (whole, sharded):
            model(torch.ones(4).musa()).sum().backward()
        common_fsdp.check_sharded_parity(self, whole, sharded)
        whole.bias.data += 1
        with pytest.raises(AssertionError, match="bias differs"):
            common_fsdp.check_sharded_parity(self, whole, sharded)


ALONE = """
import torch, torch.distributed as dist, cardless
dist.init_process_group("mccl", store=dist.HashStore(), rank=0, world_size=1)
work = dist.all_reduce(torch.ones(2).musa(), async_op=True)
cardless.reset_stats()
work.wait()
print(cardless.stats()["syncs"])
"""


def test_its_variables():
    assert run_script(ALONE) == "0"
    assert run_script(ALONE, TORCH_MCCL_BLOCKING_WAIT="1") == "1"
    error = run_python("-c", ALONE, MCCL_SOCKET_IFNAME="=nowhere").stderr
    assert "MCCL_SOCKET_IFNAME='=nowhere' matches none" in error
