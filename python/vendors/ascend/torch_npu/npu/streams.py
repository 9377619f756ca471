"""`torch.npu.streams`."""

import torch

from cardless import _C
from cardless._api import streams
from cardless._api.streams import current_stream

__all__ = ["Event", "ExternalEvent", "ExternalStream", "Stream", "SyncLaunchStream"]


class Stream(streams.Stream):
    """A queue of work on one NPU."""

    @property
    def npu_stream(self) -> int:
        """The stream's address, under the vendor's name for it."""
        return self.native_handle

    def set_data_preprocess_stream(self, is_data_preprocess_stream: bool = False) -> None:
        """Only checks the flag, which on the card chooses the queue for decoding images."""
        if not isinstance(is_data_preprocess_stream, bool):
            raise TypeError(f"Expected a bool, but got {is_data_preprocess_stream!r}.")

    def __repr__(self) -> str:
        return f"<torch_npu.npu.Stream device={self.device} npu_stream={self.npu_stream:#x}>"


# On the card the two classes differ only in which thread submits the work.
SyncLaunchStream = Stream


class ExternalStream(streams.ExternalStream, Stream):
    """A stream that is named by its address."""


class Event(streams.Event):
    """A point in a stream, which other streams and the host can wait for."""

    def __repr__(self) -> str:
        return f"<torch_npu.npu.Event {hex(self.event_id) if self.event_id else 'uninitialized'}>"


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


streams.vendor_classes.update({streams.Stream: Stream, streams.Event: Event})
