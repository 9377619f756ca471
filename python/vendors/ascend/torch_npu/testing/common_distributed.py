"""Helpers for tests of several devices."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch.distributed

from torch_npu import npu
from torch_npu.testing.common_utils import _skip_when, _Test


class TestSkip(NamedTuple):
    """The exit code and the message with which a rank skips a test."""

    exit_code: int
    message: str


def skipIfUnsupportMultiNPU(npu_number_needed: int) -> Callable[[_Test], _Test]:
    reason = f"Multi-NPU {npu_number_needed} condition not satisfied"
    return _skip_when(lambda: reason if npu.device_count() < npu_number_needed else None)


def init_pg(
    backend: str = "hccl", world_size: int = 1, rank: int = 0, file_name: str = "file://"
) -> None:
    """Opens a process group through a file. With hccl it selects device `rank`."""
    if backend not in ("hccl", "gloo"):
        raise RuntimeError(f"Backend {backend} not supported!")
    if backend == "hccl" and npu.device_count() < world_size:
        raise RuntimeError(f"Need at least {world_size} ASCEND devices")
    torch.distributed.init_process_group(
        backend, f"file://{file_name}", world_size=world_size, rank=rank
    )
    if backend == "hccl":
        npu.set_device(rank)


def with_comms(func: _Test) -> _Test:
    """Runs a test in a process group, which uses hccl, or gloo if there are too few devices."""

    @functools.wraps(func)
    def within_group(self: Any, *arguments: Any, **options: Any) -> None:
        backend = "hccl" if npu.device_count() >= self.world_size else "gloo"
        init_pg(backend, self.world_size, self.rank, self.file_name)
        npu.manual_seed(0)
        func(self, *arguments, **options)
        self.destroy_pg()

    return within_group
