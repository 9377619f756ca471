"""Makes a whole device fail, so that programs can test how they recover."""

import weakref
from typing import NamedTuple

import torch

from cardless import _C
from cardless._api import devices, sharing

# The vendor that is loaded enters each fault that its card can have, with the card's error.
errors: dict[str, str] = {}


class Fault(NamedTuple):
    name: str
    storage: weakref.ref[torch.UntypedStorage] | None  # The memory that the fault has hit.


# This has the fault of each device until the device is restarted.
pending: dict[int, Fault] = {}


def inject_device_fault(fault: str, where: devices.DeviceLike | torch.Tensor = None) -> None:
    """Makes a device fail, so that all work on it raises the card's error until it is restarted.

    `where` is the device, or a tensor on it whose memory the fault also destroys.
    """
    if fault not in errors:
        known = ", ".join(map(repr, errors)) or "none, since this vendor has no fault recovery"
        raise ValueError(f"`fault` is {fault!r}, but the card's faults are {known}.")
    storage = None
    if isinstance(where, torch.Tensor):
        storage, where = where.untyped_storage(), where.device
    device = devices.checked_index(where)
    if storage is not None:
        sharing.bytes_of(storage).fill_(0xFF)  # These bytes are NaN in every float dtype.
    pending[device] = Fault(fault, None if storage is None else weakref.ref(storage))
    _C.halt_device(device, f"{errors[fault]}\ncardless has injected this fault.")
