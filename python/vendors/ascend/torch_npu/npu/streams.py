"""`torch.npu.streams`."""

from cardless._api.streams import Event, ExternalStream, Stream

__all__ = ["Event", "ExternalStream", "Stream"]

# The vendor's name for a stream's address.
setattr(Stream, "npu_stream", property(lambda stream: stream.native_handle))  # noqa: B010
