"""Streams and events."""

import ctypes

import torch

from cardless._api import streams
from cardless._api.streams import StreamContext, current_stream, default_stream, set_stream, stream

__all__ = [
    "Event",
    "ExternalStream",
    "Stream",
    "StreamContext",
    "current_stream",
    "default_stream",
    "set_stream",
    "stream",
]


class Stream(streams.Stream):
    """A queue of work on one MUSA device."""

    @property
    def musa_stream(self) -> int:
        """The stream's address, under the vendor's name for it."""
        return self.native_handle

    @property
    def _as_parameter_(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.native_handle)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        """Returns the lowest and the highest priority."""
        return 0, -1

    def __repr__(self) -> str:
        return f"torch_musa.Stream device={self.device} musa_stream={self.native_handle:#x}"


class ExternalStream(streams.ExternalStream, Stream):
    """A stream that is named by its address."""


class Event(streams.Event):
    """A point in a stream, which other streams and the host can wait for."""

    @property
    def musa_event(self) -> int:
        """The event's handle, or 0 before it is first recorded."""
        return self.event_id

    @property
    def device(self) -> torch.device | None:  # type: ignore[override]
        """The device on which the event was recorded, or None before that."""
        device = super().device
        return None if device.index is None else device

    def elapsed_time(self, end_event: torch.Event) -> float:
        """Waits for both events, which must be on one device, and returns the milliseconds."""
        if len({self.device, end_event.device} - {None}) > 1:
            raise RuntimeError(
                f"One event is of {self.device}, and the other of {end_event.device}."
            )
        return super().elapsed_time(end_event)

    def __repr__(self) -> str:
        return f"<torch_musa.Event {hex(self.event_id) if self.event_id else 'uninitialized'}>"


streams.vendor_classes.update({streams.Stream: Stream, streams.Event: Event})
