"""The device's backend for torch.distributed."""

import torch.distributed

from cardless import _C
from cardless._api.devices import device_type


def register_backend(name: str) -> None:
    """Makes `name` a backend, and the device's default one."""

    def create(store: object, rank: int, size: int, timeout: object) -> _C.Backend:
        return _C.Backend(name, rank, size)

    torch.distributed.Backend.register_backend(name, create, devices=[device_type()])
