"""Tests that run on each of several ranks."""

import itertools
import tempfile
import unittest
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor
from torch.multiprocessing.spawn import start_processes

import torch_musa

_MOST_RANKS = 8


def skip_if_lt_x_gpu(x: int) -> pytest.MarkDecorator:
    return pytest.mark.skipif(torch_musa.device_count() < x, reason=f"It needs {x} MUSA devices")


def run_subtests(
    cls_inst: unittest.TestCase,
    subtest_config: Mapping[str, Sequence[Any]],
    test_fn: Callable[..., object],
    *test_args: Any,
    **test_kwargs: Any,
) -> None:
    """Calls `test_fn` with each combination of the values in `subtest_config`."""
    for values in itertools.product(*subtest_config.values()):
        options = dict(zip(subtest_config, values, strict=True))
        with cls_inst.subTest(**options):
            test_fn(*test_args, **test_kwargs, **options)
        dist.barrier()


def _run_rank(rank: int, cls: type["FSDPTest"], method: str, folder: str) -> None:
    test = cls(method)
    test.rank = rank
    torch_musa.set_device(rank % torch_musa.device_count())
    dist.init_process_group("mccl", f"file://{folder}/store", world_size=test.world_size, rank=rank)
    getattr(cls, method)(test)
    dist.barrier()
    dist.destroy_process_group()


class FSDPTest(unittest.TestCase):
    """Each test runs in `world_size` new processes, within a group, and without `setUp`."""

    MAIN_PROCESS_RANK = -1
    rank = MAIN_PROCESS_RANK
    run_subtests = run_subtests

    def __init__(self, method_name: str = "runTest") -> None:
        super().__init__(method_name)

        def on_ranks() -> None:
            with tempfile.TemporaryDirectory() as folder:
                start_processes(_run_rank, (type(self), method_name, folder), self.world_size)

        if method := getattr(self, method_name, None):
            vars(on_ranks).update(vars(method))  # This copies the method's pytest marks.
            setattr(self, method_name, on_ranks)

    @property
    def world_size(self) -> int:
        return min(torch_musa.device_count(), _MOST_RANKS)

    @property
    def process_group(self) -> Any:
        return dist.group.WORLD

    def _device_mesh_plan(self, device: str = "musa", hybrid_shard: bool = False) -> DeviceMesh:
        shape = (2, self.world_size // 2) if hybrid_shard else (self.world_size,)
        names = ("dp_replicate", "dp_shard")[: len(shape)]
        return init_device_mesh(device, shape, mesh_dim_names=names)


def check_sharded_parity(
    cls: unittest.TestCase,
    replicated_module: torch.nn.Module,
    sharded_module: torch.nn.Module,
    prefixes_to_ignore: tuple[str, ...] = (),
) -> None:
    """Asserts that the two have the same parameters and gradients."""
    pairs = zip(
        replicated_module.named_parameters(), sharded_module.named_parameters(), strict=True
    )
    for (name, whole), (sharded_name, sharded) in pairs:
        for prefix in prefixes_to_ignore:
            sharded_name = sharded_name.replace(prefix, "")
        cls.assertEqual(name, sharded_name)  # noqa: PT009
        for expected, actual in ((whole, sharded), (whole.grad, sharded.grad)):
            if expected is None and actual is None:
                continue
            assert expected is not None, f"only the sharded {name} has a gradient"
            assert isinstance(actual, DTensor), f"{name}, or its gradient, is not sharded"
            assert torch.allclose(actual.full_tensor(), expected), f"{name} differs"
