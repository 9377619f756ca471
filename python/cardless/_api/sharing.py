"""Sends a device tensor to another process, which then shares its memory."""

import ctypes
import os
import threading
import time
import weakref
from multiprocessing import context, reduction, resource_sharer
from typing import Any

import torch
from torch.multiprocessing import reductions

from cardless import _C
from cardless._api import exiting
from cardless._api.devices import device_type
from cardless._torch import patches

_LINGER_SECONDS = 5
# Lingering comes after multiprocessing closes its queues (priority 10), and before it removes the
# socket that serves their tensors (priority 0).
_LINGER_PRIORITY = 5

# This is PyTorch's original function, which `install` replaces.
_reduce_other_tensor: Any = reductions.reduce_tensor


def _lend(storage: torch.UntypedStorage) -> tuple[Any, int]:
    """Returns a descriptor for the receiver to fetch, and the storage's offset in that file."""
    descriptor, offset = _C.share(storage)
    if (child := context.get_spawning_popen()) is not None:
        # A child that is being spawned inherits the descriptor after this call, so it has to stay
        # open.
        weakref.finalize(child, os.close, descriptor)
        return reduction.DupFd(descriptor), offset
    try:
        return reduction.DupFd(descriptor), offset
    finally:
        os.close(descriptor)


def reduce_tensor(tensor: torch.Tensor) -> Any:
    """Pickles a tensor for another process, after waiting for its device.

    The result can be unpickled only once.
    """
    if tensor.device.type != device_type() or (tensor.requires_grad and not tensor.is_leaf):
        return _reduce_other_tensor(tensor)
    storage = tensor.untyped_storage()
    handle = _lend(storage) if storage.nbytes() else None
    layout = tensor.size(), tensor.stride(), tensor.storage_offset()
    # The device has to be the seventh argument, because libraries overwrite it at that position.
    memory = storage.nbytes(), tensor.dtype, tensor.device.index, handle
    return rebuild_tensor, (type(tensor), *layout, *memory, tensor.requires_grad)


def rebuild_tensor(
    cls: type[torch.Tensor],
    size: torch.Size,
    stride: tuple[int, ...],
    offset: int,
    nbytes: int,
    dtype: torch.dtype,
    device: int,
    handle: Any,
    requires_grad: bool,
) -> torch.Tensor:
    """Unpickles a tensor that `reduce_tensor` has pickled."""
    tensor = torch.empty(0, dtype=dtype, device=torch.device(device_type(), device))
    storage = tensor.untyped_storage()
    if handle is not None:
        sent, file_offset = handle
        descriptor = sent.detach()
        os.set_inheritable(descriptor, False)
        storage = _C.open_shared(descriptor, file_offset, nbytes, device)
    tensor.set_(storage, offset, size, stride)
    if cls is torch.nn.Parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)


def new_memory(name: str, nbytes: int) -> int:
    """Returns the descriptor of a new memory file of `nbytes` zeros."""
    # Some builds of Python have no `os.memfd_create`. The flag is MFD_CLOEXEC.
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), 1)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), f"memfd:{name}")
    os.ftruncate(descriptor, nbytes)
    return descriptor


def bytes_of(storage: torch.UntypedStorage) -> torch.Tensor:
    """Returns a uint8 tensor that views the whole storage."""
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def tensor_over(descriptor: int, nbytes: int, index: int) -> torch.Tensor:
    """Maps a file as a uint8 tensor on a device, which takes ownership of `descriptor`."""
    return bytes_of(_C.open_shared(descriptor, 0, nbytes, index))


def ipc_collect() -> None:
    """Frees the memory of deleted tensors that other processes have stopped using."""
    _C.collect_lent_blocks()


def _has_unfetched_tensors() -> bool:
    is_sending = any(thread.name == "QueueFeederThread" for thread in threading.enumerate())
    return is_sending or bool(vars(resource_sharer)["_resource_sharer"]._cache)


def _linger() -> None:
    """Delays the exit until receivers have fetched the tensors that were sent.

    A tensor can be fetched only from a living sender, and programs rely on a real card's slow
    shutdown for that.
    """
    deadline = time.monotonic() + _LINGER_SECONDS
    while _C.is_started() and _has_unfetched_tensors() and time.monotonic() < deadline:
        time.sleep(0.01)


def install() -> None:
    """Makes multiprocessing send device tensors by `reduce_tensor`."""
    exiting.at_exit(_linger, _LINGER_PRIORITY)
    why = "PyTorch cannot send a tensor of an out-of-tree device to another process."
    patches.patch(reductions, "reduce_tensor", reduce_tensor, why)
    for cls in (torch.Tensor, torch.nn.Parameter):
        reduction.ForkingPickler.register(cls, reduce_tensor)
