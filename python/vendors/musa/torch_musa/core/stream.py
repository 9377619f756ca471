"""Streams and events."""

import ctypes

import torch

from cardless._api.streams import (
    Event,
    ExternalStream,
    Stream,
    StreamContext,
    current_stream,
    default_stream,
    set_stream,
    stream,
)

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


def _device_once_recorded(event: torch.Event) -> torch.device | None:
    device: torch.device = vars(torch.Event)["device"].__get__(event)
    return None if device.index is None else device


_elapsed_on_any_devices = Event.elapsed_time


def _elapsed_time(self: Event, end_event: torch.Event) -> float:
    if len({self.device, end_event.device} - {None}) > 1:
        raise RuntimeError(f"One event is of {self.device}, and the other of {end_event.device}.")
    return _elapsed_on_any_devices(self, end_event)


# On the shared classes, since functions that both vendors have make instances of them.
for _cls, _attributes in {
    Stream: {
        "musa_stream": property(lambda self: self.native_handle),
        "_as_parameter_": property(lambda self: ctypes.c_void_p(self.native_handle)),
        "priority_range": staticmethod(lambda: (0, -1)),
        "__repr__": lambda self: (
            f"torch_musa.Stream device={self.device} musa_stream={self.native_handle:#x}"
        ),
    },
    Event: {
        "elapsed_time": _elapsed_time,
        "musa_event": property(lambda self: self.event_id),
        "device": property(_device_once_recorded),
        "__repr__": lambda self: (
            f"<torch_musa.Event {hex(self.event_id) if self.event_id else 'uninitialized'}>"
        ),
    },
}.items():
    for _name, _value in _attributes.items():
        setattr(_cls, _name, _value)
