"""The backend `mccl`."""

import dataclasses
from datetime import timedelta

import torch

from cardless._api import distributed, network_interfaces, process_groups
from cardless._checks import rules
from cardless._torch import patches
from cardless._torch.internals import Store
from torch_musa._functions import VENDOR_ADDS

__all__ = ["ProcessGroupMCCL", "is_mccl_available"]


class ProcessGroupMCCL(distributed.Backend):
    @dataclasses.dataclass
    class Options(distributed.Options):
        _timeout: timedelta = timedelta(minutes=10)

    def __init__(self, store: Store, rank: int, size: int, options: Options | None = None) -> None:
        rules.check_chip("mccl-absent", "init_process_group")
        place = network_interfaces.named_by("MCCL_SOCKET_IFNAME")
        super().__init__("mccl", store, rank, size, options or self.Options(), **place)


def is_mccl_available() -> bool:
    """Returns True, as the vendor's build of PyTorch does."""
    return True


def _register() -> None:
    process_groups.register_backend("mccl", lambda: ProcessGroupMCCL)
    for module in (torch.distributed, torch.distributed.distributed_c10d):
        patches.add(module, "ProcessGroupMCCL", ProcessGroupMCCL, VENDOR_ADDS)
        patches.add(module, "is_mccl_available", is_mccl_available, VENDOR_ADDS)
