"""Tells the sanitizer when Python asks for a tensor's address, where PyTorch has no hook for it.

A program that has the address can write without a launch, so the memory then counts as written.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from cardless import _C
from cardless._torch import features, internals, patches

_WHY = "The sanitizer takes memory for written once the program has its address."
_METHODS = [
    patches.declare(name, _WHY, "when the device starts with the sanitizer")
    for name in ("torch.Tensor.data_ptr", "torch.UntypedStorage.data_ptr")
    if not features.POINTER_HOOK.is_present()
]


def _reporting(data_ptr: Callable[[Any], int]) -> Callable[[Any], int]:
    @functools.wraps(data_ptr)
    def report(self: Any) -> int:
        address = data_ptr(self)
        with internals.DisableTorchFunction():
            if address and self.device.type == internals.backend_name():
                _C.note_raw_pointer(self.untyped_storage() if torch.is_tensor(self) else self)
        return address

    return report


def watch() -> None:
    """Does nothing unless the sanitizer is on and PyTorch lacks the hook."""
    if _C.settings().sanitizes:
        for method in _METHODS:
            method.wrap(_reporting)
