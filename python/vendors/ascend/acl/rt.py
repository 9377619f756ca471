"""`acl.rt`. Each call returns a status, after its result if it has one."""

import ctypes
import functools
import operator
from collections.abc import Callable
from typing import Any

SUCCESS = 0
_INVALID = 107000  # This is ACL_ERROR_RT_PARAM_INVALID.
_INVALID_DEVICE = 107001  # This is ACL_ERROR_RT_INVALID_DEVICEID.
_NO_MEMORY = 207001  # This is ACL_ERROR_RT_MEMORY_ALLOCATION.
# The kinds of copy are from and to the host or a device. Here they differ in nothing.
_COPY_KINDS = range(5)

# These keep what the program has allocated, by the address that it was given.
_device_blocks: dict[int, Any] = {}
_host_blocks: dict[int, Any] = {}


def _npu() -> Any:
    from torch_npu import npu

    return npu


def get_device_count() -> tuple[int, int]:
    return _npu().device_count(), SUCCESS


def set_device(device_id: int) -> int:
    if device_id not in range(_npu().device_count()):
        return _INVALID_DEVICE
    _npu().set_device(device_id)
    return SUCCESS


def get_device() -> tuple[int, int]:
    return _npu().current_device(), SUCCESS


def reset_device(device_id: int) -> int:
    """Waits for the device. Its memory stays, since PyTorch's tensors may still use it."""
    if device_id not in range(_npu().device_count()):
        return _INVALID_DEVICE
    _npu().synchronize(device_id)
    return SUCCESS


def synchronize_device() -> int:
    return reset_device(_npu().current_device())


def get_context() -> tuple[int, int]:
    """Returns the current device's only context, whose handle is one more than its index."""
    return _npu().current_device() + 1, SUCCESS


def create_context(device_id: int) -> tuple[int, int]:
    """Makes the device current, and returns its only context."""
    status = set_device(device_id)
    return get_context() if status == SUCCESS else (0, status)


def destroy_context(context: int) -> int:
    return SUCCESS if reset_device(context - 1) == SUCCESS else _INVALID


def set_context(context: int) -> int:
    return SUCCESS if set_device(context - 1) == SUCCESS else _INVALID


def create_stream() -> tuple[int, int]:
    handle = ctypes.c_void_p()
    status = _npu().npurt().npuStreamCreate(ctypes.addressof(handle))
    return handle.value or 0, status


def destroy_stream(stream: int) -> int:
    return int(_npu().npurt().npuStreamDestroy(stream))


def _on_stream(handle: int, action: Callable[[], object]) -> int:
    """Calls `action` while the stream is current. The handle 0 names the default stream."""
    try:
        stream = _npu().ExternalStream(handle) if handle else _npu().default_stream()
    except ValueError:
        return _INVALID
    with _npu().stream(stream):
        action()
    return SUCCESS


def synchronize_stream(stream: int) -> int:
    return _on_stream(stream, lambda: _npu().current_stream().synchronize())


def get_mem_info(attr: int) -> tuple[int, int, int]:
    """Returns the free and the total bytes. The card has one kind of memory, whatever `attr`."""
    free_bytes, total_bytes = _npu().mem_get_info()
    return free_bytes, total_bytes, SUCCESS


def _allocate(blocks: dict[int, Any], size: int, **place: Any) -> tuple[int, int]:
    import torch

    if not 0 < operator.index(size) < 2**63:
        return 0, _INVALID
    try:
        block = torch.empty(size, dtype=torch.uint8, **place)
    except torch.OutOfMemoryError:
        return 0, _NO_MEMORY
    blocks[block.data_ptr()] = block
    return block.data_ptr(), SUCCESS


def malloc(size: int, policy: int) -> tuple[int, int]:
    """Allocates on the current device. On the card `policy` chooses only the size of pages."""
    return _allocate(_device_blocks, size, device="npu")


def malloc_host(size: int) -> tuple[int, int]:
    return _allocate(_host_blocks, size, pin_memory=True)


def _release(blocks: dict[int, Any], address: int) -> int:
    if address not in blocks:
        return _INVALID
    _npu().synchronize()  # A queued copy knows only the address, and cannot keep the block alive.
    del blocks[address]
    return SUCCESS


def free(dev_ptr: int) -> int:
    return _release(_device_blocks, dev_ptr)


def free_host(host_ptr: int) -> int:
    return _release(_host_blocks, host_ptr)


def _write(is_valid: bool, action: Callable[[], object], stream: int | None) -> int:
    """Runs `action` in the order of `stream`, or at once if that is None."""
    from cardless._api import host_calls

    if not is_valid:
        return _INVALID
    if stream is None:
        action()
        return SUCCESS
    return _on_stream(stream, lambda: host_calls.queue(action))


def memcpy_async(
    dst: int, dest_max: int, src: int, count: int, kind: int, stream: int | None
) -> int:
    is_valid = min(dst, src) > 0 and 0 <= count <= dest_max and kind in _COPY_KINDS
    return _write(is_valid, functools.partial(ctypes.memmove, dst, src, count), stream)


def memset_async(dev_ptr: int, max_count: int, value: int, count: int, stream: int | None) -> int:
    is_valid = dev_ptr > 0 and 0 <= count <= max_count
    return _write(is_valid, functools.partial(ctypes.memset, dev_ptr, value, count), stream)


def memcpy(dst: int, dest_max: int, src: int, count: int, kind: int) -> int:
    """Copies at once. As on the card, it does not wait for the work that streams have queued."""
    return memcpy_async(dst, dest_max, src, count, kind, None)


def memset(dev_ptr: int, max_count: int, value: int, count: int) -> int:
    return memset_async(dev_ptr, max_count, value, count, None)


def __getattr__(name: str) -> Any:
    raise AttributeError(f"acl.rt.{name} is not available in cardless.")
