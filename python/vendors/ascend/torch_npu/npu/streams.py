"""`torch.npu.streams`."""

import torch

from cardless import _C
from cardless._api.streams import Event, ExternalStream, Stream, current_stream

__all__ = ["Event", "ExternalEvent", "ExternalStream", "Stream"]


class ExternalEvent:
    """An event that may be awaited before it is recorded, and stays recorded until it is reset."""

    def __init__(self) -> None:
        self._native = _C.ExternalEvent()

    def record(self, stream: torch.Stream | None = None) -> None:
        self._native.record(stream or current_stream())

    def wait(self, stream: torch.Stream | None = None) -> None:
        self._native.wait(stream or current_stream())

    def reset(self, stream: torch.Stream | None = None) -> None:
        self._native.reset(stream or current_stream())


# The vendor's name for a stream's address.
setattr(Stream, "npu_stream", property(lambda stream: stream.native_handle))  # noqa: B010
for _cls, _describe in {
    Stream: lambda s: f"<torch_npu.npu.Stream device={s.device} npu_stream={s.npu_stream:#x}>",
    Event: lambda e: f"<torch_npu.npu.Event {hex(e.event_id) if e.event_id else 'uninitialized'}>",
}.items():
    setattr(_cls, "__repr__", _describe)  # noqa: B010
