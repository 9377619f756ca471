"""Events that several processes record and await."""

import fcntl
import functools
import mmap
import os
import struct
import time
import uuid
import weakref
from multiprocessing import reduction
from pathlib import Path
from typing import Any, cast

import torch
from typing_extensions import Self

from cardless import _C
from cardless._api import devices, host_calls, sharing, streams

# The shared page holds the number and the process of the latest `record` call, and then a ring of
# slots. When a stream reaches a record, it writes the record's number into that number's slot.
_HEADER = struct.Struct("qq")
_SLOTS = 510
_BYTES = _HEADER.size + 8 * _SLOTS
# A handle holds a process id, a descriptor, and a name that tells this file from a later one with
# the same descriptor.
_HANDLE = struct.Struct("qq32s16x")
_POLL_SECONDS = 0.0005


def _is_running(process: int) -> bool:
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class SharedEvent(streams.Event):
    """The event that `Event(interprocess=True)` returns."""

    _index: int
    _descriptor: int
    _page: mmap.mmap
    _slots: torch.Tensor

    def __new__(cls, index: int, descriptor: int) -> Self:
        """Maps the event's shared page, and takes ownership of `descriptor`."""
        self = cast(Self, super().__new__(_vendor_class()))
        weakref.finalize(self, os.close, descriptor)
        self._index, self._descriptor = index, descriptor
        self._page = mmap.mmap(descriptor, _BYTES)
        self._slots = sharing.tensor_over(os.dup(descriptor), _BYTES, index)[_HEADER.size :].view(
            torch.int64
        )
        return self

    @classmethod
    def create(cls) -> Self:
        return cls(devices.current_device(), sharing.new_memory(uuid.uuid4().hex, _BYTES))

    @classmethod
    def open(cls, index: int, handle: bytes) -> Self:
        if not isinstance(handle, bytes) or len(handle) != _HANDLE.size:
            raise RuntimeError(f"Expected the {_HANDLE.size} bytes that ipc_handle() gives.")
        process, descriptor, name = _HANDLE.unpack(handle)
        path = f"/proc/{process}/fd/{descriptor}".encode()
        if not os.path.lexists(path) or not os.readlink(path).startswith(b"/memfd:" + name):
            raise RuntimeError("The event of this handle is gone. Its exporter has to keep it.")
        return cls(index, os.open(path, os.O_RDWR))

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return torch.device(devices.device_type(), self._index)

    def ipc_handle(self) -> bytes:
        """Returns a handle for `Event.from_ipc_handle`, which is valid while this event lives."""
        name = os.readlink(f"/proc/self/fd/{self._descriptor}").removeprefix("/memfd:")
        return _HANDLE.pack(os.getpid(), self._descriptor, name.encode())

    def record(self, stream: torch.Stream | None = None) -> None:
        stream = stream or streams.current_stream()
        if stream.device != self.device:
            raise RuntimeError(f"The event is of {self.device}, but the stream of {stream.device}.")
        with streams.stream(stream), torch.inference_mode():
            _check_not_capturing()
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
            number = self._latest()[0] + 1
            self._page[: _HEADER.size] = _HEADER.pack(number, os.getpid())
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN)
            self._slots[number % _SLOTS].fill_(number)

    def query(self) -> bool:
        return self._is_reached(self._latest()[0])

    def synchronize(self) -> None:
        self._await(*self._latest())

    def wait(self, stream: torch.Stream | None = None) -> None:
        latest = self._latest()
        with streams.stream(stream):
            _check_not_capturing()
            if not self._is_reached(latest[0]):
                host_calls.hold_stream_for(lambda: self._await(*latest))

    def _latest(self) -> tuple[int, ...]:
        return _HEADER.unpack_from(self._page)

    def _is_reached(self, number: int) -> bool:
        offset = _HEADER.size + 8 * (number % _SLOTS)
        return int.from_bytes(self._page[offset : offset + 8], "little") >= number

    def _await(self, number: int, process: int) -> None:
        while not self._is_reached(number):
            if not _is_running(process) and not self._is_reached(number):
                raise RuntimeError(f"Process {process} ended before its stream reached the event.")
            time.sleep(_POLL_SECONDS)


def _check_not_capturing() -> None:
    if _C.is_capturing():
        raise RuntimeError("An interprocess event cannot be part of a graph.")


def rebuild_event(device: devices.DeviceLike, handle: Any) -> SharedEvent:
    """Unpickles an event that another process has sent through `multiprocessing`."""
    return SharedEvent(devices.device_index(device), handle.detach())


@functools.cache
def _vendor_class() -> type[SharedEvent]:
    """Returns the class of all shared events, which also derives from the vendor's `Event`."""
    cls = type("SharedEvent", (SharedEvent, streams.vendor_classes[streams.Event]), {})
    reduction.ForkingPickler.register(
        cls, lambda event: (rebuild_event, (event.device, reduction.DupFd(event._descriptor)))
    )
    return cls
