"""Saves and restores the device's RNG state for activation checkpoints in compiled code."""

from typing import Any

import torch

from cardless._api import devices, random
from cardless._torch import compiler_patches
from cardless._torch.internals import DispatchKey


def _device(args: Any, kwargs: Any) -> torch.device | None:
    """Returns the device of a random operator's result if it is the card, and otherwise None."""
    tensors = (x.device for x in args if isinstance(x, torch.Tensor))
    device = torch.device(kwargs.get("device") or next(tensors, "cpu"))
    return device if device.type == devices.device_type() else None


def register() -> None:
    saving = compiler_patches.SAVE_RANDOM_STATE.get()
    restoring = compiler_patches.RESTORE_RANDOM_STATE.get()
    save_others = saving.py_kernels.pop(DispatchKey.BackendSelect)
    restore_others = restoring.py_kernels.pop(DispatchKey.BackendSelect)

    def save(op: Any, *args: Any, **kwargs: Any) -> Any:
        if (device := _device(args, kwargs)) is None:
            return save_others(op, *args, **kwargs)
        return random.get_rng_state(device), op(*args, **kwargs)

    def restore(state: torch.Tensor, op: Any, *args: Any, **kwargs: Any) -> Any:
        if (device := _device(args, kwargs)) is None:
            return restore_others(state, op, *args, **kwargs)
        present = random.get_rng_state(device)
        random.set_rng_state(state, device)
        try:
            return op(*args, **kwargs)
        finally:
            random.set_rng_state(present, device)

    saving.py_impl(DispatchKey.BackendSelect)(save)
    restoring.py_impl(DispatchKey.BackendSelect)(restore)
