"""The runtime calls that `torch.npu.npurt()` offers. Each returns a status code."""

import ctypes
import functools

from cardless._api import devices, streams

_SUCCESS = 0
_INVALID = 107000  # This is ACL_ERROR_RT_PARAM_INVALID.
_MAPPED, _PINNED = 0x2, 0x10000000


class _Runtime:
    def __init__(self) -> None:
        self._streams: list[streams.Stream] = []
        self._registered: dict[int, int] = {}

    def npuStreamCreate(self, result: int) -> int:  # noqa: N802
        """Writes the address of a stream, for `ExternalStream`, to the pointer at `result`."""
        if not result:
            return _INVALID
        stream = streams.Stream()
        self._streams.append(stream)
        ctypes.c_void_p.from_address(result).value = stream.native_handle
        return _SUCCESS

    def npuStreamDestroy(self, address: int) -> int:  # noqa: N802
        """Destroys a stream. The work that is already queued on it still runs."""
        for stream in self._streams:
            if stream.native_handle == address:
                self._streams.remove(stream)
                return _SUCCESS
        return _INVALID

    def npuHostRegister(self, address: int, size: int, flags: int) -> int:  # noqa: N802
        """Only checks and records the range, since the device can reach all host memory."""
        overlaps = any(
            start < address + size and address < end for start, end in self._registered.items()
        )
        if address <= 0 or size <= 0 or flags & ~(_MAPPED | _PINNED) or overlaps:
            return _INVALID
        self._registered[address] = address + size
        return _SUCCESS

    def npuHostUnregister(self, address: int) -> int:  # noqa: N802
        return _SUCCESS if self._registered.pop(address, None) else _INVALID


@functools.cache
def npurt() -> _Runtime:
    """Starts the device, and returns the runtime's functions."""
    devices.init()
    return _Runtime()
