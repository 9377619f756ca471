from collections.abc import Iterable
from typing import Any

from torch_npu import npu


class Prefetcher:
    """Copies a loader's next input and target to the device, on a stream of its own."""

    def __init__(self, loader: Iterable[Any], stream: Any = None) -> None:
        self.loader = iter(loader)
        self.stream = npu.Stream() if stream is None else stream
        self.preload()

    def preload(self) -> None:
        with npu.stream(self.stream):
            self.next_input, self.next_target = (
                part if part is None else part.npu(non_blocking=True)
                for part in next(self.loader, (None, None))
            )

    def next(self) -> tuple[Any, Any]:
        """Returns the next input and target, or (None, None) at the end."""
        consumer = npu.current_stream()
        consumer.wait_stream(self.stream)
        batch: tuple[Any, Any] = self.next_input, self.next_target
        if self.next_target is not None:
            for part in batch:
                part.record_stream(consumer)
            self.preload()
        return batch
