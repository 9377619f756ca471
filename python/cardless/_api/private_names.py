"""The private names that PyTorch and other libraries look for in a device's module."""

from collections.abc import Callable
from typing import Any

import torch

from cardless import _C
from cardless._api import devices, random, streams


def _lazy_call(callback: Callable[[], object], **hints: bool) -> None:
    """Calls `callback` at once, since there is no driver to wait for."""
    callback()


def _exchange_device(index: int) -> int:
    """Selects a device and returns the previous one. A negative index only returns -1."""
    before = _C.current_device() if index >= 0 else -1
    devices.set_device(index)
    return before


def _get_device_index(device: Any, optional: bool = False, allow_cpu: bool = False) -> int:
    """Works as `torch.cuda._get_device_index`."""
    named = torch.device(device) if isinstance(device, str) else device
    if isinstance(named, torch.device) and named.type == "cpu" and allow_cpu:
        return -1
    index = devices.device_index(named)
    if not optional and (named is None or getattr(named, "index", 0) is None):
        raise ValueError(f"Expected a device with an index, or an integer, but got: {device}")
    return index


NAMES = {
    "_get_device_index": _get_device_index,
    "_exchange_device": _exchange_device,
    "_is_in_bad_fork": _C.in_forked_child,
    "_lazy_call": _lazy_call,
    "_lazy_init": devices.init,
    "_maybe_exchange_device": _exchange_device,
    "_sleep": streams.sleep,
}


def late_name(module: str, name: str) -> Any:
    """Serves a device module's `__getattr__` with the values that are not known at import."""
    if name == "default_generators":
        return random.default_generators()
    if name == "_initialized":  # Activation checkpointing reads it before it saves the RNG state.
        return _C.is_started()
    raise AttributeError(f"module {module!r} has no attribute {name!r}")
