"""Streams and events, built on PyTorch's generic ones.

Each vendor subclasses `Stream` and `Event`. As `pathlib.Path` does, the classes here construct the
subclass, so shared functions such as `current_stream` return the vendor's own type.
"""

import functools
import time
from typing import Any

import torch
from typing_extensions import Self

from cardless import _C
from cardless._api.devices import DeviceLike, device_count, device_index, device_type, init
from cardless._torch import internals

# Maps `Stream` and `Event` to the subclasses of the vendor that is loaded.
vendor_classes: dict[type, Any] = {}


def _check_identity(stream_id: int = 0, device_index: int = 0, device_type: int = 0) -> None:
    if not (
        device_type == internals.PRIVATE_USE_1
        and 0 <= device_index < device_count()
        and 0 <= stream_id < _C.STREAMS_PER_DEVICE
    ):
        raise RuntimeError(
            f"There is no stream with {stream_id=}, {device_index=}, {device_type=}."
        )


class Stream(torch.Stream):
    """A queue of work on one device. Streams take turns, whatever their priority."""

    def __new__(
        cls,
        device: DeviceLike = None,
        priority: int = 0,
        *,
        is_sync_launch: bool = False,  # On the card it changes only which thread submits the work.
        **identity: int,
    ) -> Self:
        init()
        cls = vendor_classes.get(cls, cls)
        if identity:
            _check_identity(**identity)
            return super().__new__(cls, **identity)
        where = torch.device(device_type(), device_index(device))
        return super().__new__(cls, where, priority=priority)

    def __init__(self, device: DeviceLike = None, priority: int = 0, **others: int) -> None:
        self.priority = priority

    @property
    def native_handle(self) -> int:
        """The address by which the vendor's toolkit would know this stream."""
        return _C.stream_handle(self)

    def wait_event(self, event: torch.Event) -> None:
        """Makes later work on this stream wait for the latest record of `event`."""
        if not hasattr(event, "wait"):  # The vendors take any such object, and tests pass mocks.
            raise TypeError(f"Expected an event, but got {type(event).__name__}.")
        event.wait(self)

    def record_event(self, event: torch.Event | None = None) -> torch.Event:
        """Records `event`, or a new one, after the work that is queued now."""
        event = event or Event()
        event.record(self)
        return event


class ExternalStream(Stream):
    """A stream that is named by its address, which has to be that of a stream of this process."""

    def __new__(cls, stream_ptr: int, device: DeviceLike = None) -> Self:
        default = default_stream(device)
        for stream_id in range(_C.STREAMS_PER_DEVICE):
            if _stream_like(default, stream_id).native_handle == stream_ptr:
                index, kind = default.device_index, default.device_type
                return super().__new__(
                    cls, stream_id=stream_id, device_index=index, device_type=kind
                )
        raise ValueError(f"{stream_ptr:#x} is not the address of a stream of {default.device}")

    def __init__(self, stream_ptr: int, device: DeviceLike = None) -> None:
        super().__init__()


class Event(torch.Event):
    """A point in a stream. The host never spins while it waits, so `blocking` has no effect."""

    def __new__(
        cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> "Event":
        if interprocess:
            from cardless._api.shared_events import SharedEvent  # That module imports this one.

            if enable_timing:
                raise RuntimeError("An interprocess event cannot have enable_timing.")
            return SharedEvent.create()
        cls = vendor_classes.get(cls, cls)
        where = torch.device(device_type())
        return super().__new__(cls, where, enable_timing=enable_timing, blocking=blocking)

    def __init__(self, *arguments: int, **options: bool) -> None:
        pass

    @classmethod
    def from_ipc_handle(cls, device: DeviceLike, handle: bytes) -> "Event":
        """Opens the event, of any process, whose `ipc_handle()` returned `handle`."""
        from cardless._api.shared_events import SharedEvent

        return SharedEvent.open(device_index(device), handle)

    def ipc_handle(self) -> bytes:
        raise RuntimeError("Only an event that was made with interprocess=True has a handle.")

    def recorded_time(self) -> int:
        """Waits for the event, and returns the host's time when it was reached, in microseconds."""
        origin, microseconds = _origin()
        return microseconds + round(1000 * origin.elapsed_time(self))

    def elapsed_time(self, end_event: torch.Event) -> float:
        """Waits for both events, and returns the milliseconds of host time between them."""
        # PyTorch's own method refuses any subclass.
        return _C.elapsed_time(self, end_event)


@functools.cache
def _origin() -> tuple[Event, int]:
    """Returns a completed event and its time on the host's clock, in microseconds."""
    event = Event(enable_timing=True)
    event.record(Stream())
    event.synchronize()
    return event, time.time_ns() // 1000


def _stream_like(other: torch.Stream, stream_id: int) -> Stream:
    return Stream(
        stream_id=stream_id, device_index=other.device_index, device_type=other.device_type
    )


def current_stream(device: DeviceLike = None) -> Stream:
    """Returns the stream on which this thread queues a device's work."""
    current = torch.accelerator.current_stream(device_index(device))
    return _stream_like(current, current.stream_id)


def default_stream(device: DeviceLike = None) -> Stream:
    """Returns the stream that is current until another is chosen."""
    return _stream_like(current_stream(device), 0)


def set_stream(stream: torch.Stream | None) -> None:
    """Makes `stream`, and its device, current."""
    if stream is not None:
        torch.accelerator.set_stream(stream)


class StreamContext:
    """A context in which a stream and its device are current. None changes nothing."""

    def __init__(self, stream_ctx: torch.Stream | None) -> None:
        self.stream = stream_ctx
        self._before: list[Stream] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            self._before += [current_stream(), current_stream(self.stream.device)]
            set_stream(self.stream)

    def __exit__(self, *exception: Any) -> None:
        if self.stream is not None:
            set_stream(self._before.pop())
            set_stream(self._before.pop())


def stream(stream: torch.Stream | None) -> StreamContext:
    """Returns a context in which `stream` is current."""
    return StreamContext(stream)


def set_sync_debug_mode(debug_mode: int | str) -> None:
    """Sets what a synchronizing call does: "default" or 0, "warn" or 1, "error" or 2."""
    modes = ["default", "warn", "error"]
    if debug_mode not in (*modes, 0, 1, 2):
        choices = "`default`, `warn`, `error`" if isinstance(debug_mode, str) else "0,1,2"
        raise RuntimeError(
            f"invalid value of debug_mode, expected one of {choices}, but got {debug_mode!r}"
        )
    _C.set_sync_debug_mode(modes.index(debug_mode) if isinstance(debug_mode, str) else debug_mode)


def get_sync_debug_mode() -> int:
    """Returns the mode that `set_sync_debug_mode` has set, as 0, 1 or 2."""
    return _C.sync_debug_mode()


def sleep(cycles: int) -> None:
    """Delays the current stream by one nanosecond for each cycle."""
    _C.sleep(int(cycles))
