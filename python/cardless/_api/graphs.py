"""Graphs: launches that are captured once, and queued again at each replay."""

import json
import os
from typing import Any

import torch

from cardless import _C, _files, _outputs
from cardless._api import devices, memory, pools, streams

PoolId = tuple[int, int]
_DUMP = _outputs.Kind("a dump of a graph", _outputs.starting_with(rb'\[\s*(\]|\{\s*"op":)'))
_MODES = {name.lower(): mode for name, mode in _C.CaptureMode.__members__.items()}


def is_current_stream_capturing() -> bool:
    """Returns whether the current stream is being captured, without starting the device."""
    return _C.is_capturing()


class Graph:
    """A captured graph. A replay uses the same memory as the capture, and new random numbers."""

    def __init__(self) -> None:
        self._capturing: _C.Graph | None = None
        self._captured: _C.Graph | None = None

    def capture_begin(self, pool: PoolId | None = None, capture_error_mode: str = "global") -> None:
        """Starts to capture the current stream, and any stream that later waits for it."""
        if self._capturing or self._captured:
            raise RuntimeError(
                f"This {type(self).__name__} instance already owns a captured graph. "
                "Reset it, or make another."
            )
        if capture_error_mode not in _MODES:
            raise RuntimeError(
                f"Unknown capture error mode {capture_error_mode!r}. It may be {', '.join(_MODES)}."
            )
        devices.init()
        self._pool = pool if pool and any(pool) else pools.graph_pool_handle()
        self._capturing = _C.Graph(self._pool[1], _MODES[capture_error_mode])

    def capture_end(self) -> None:
        """Ends the capture. The stream on which it began has to be current."""
        graph, self._capturing = self._capturing, None
        if graph is None:
            raise RuntimeError("capture_end() called before capture_begin().")
        graph.end_capture()
        self._captured = graph

    def _whole(self, method: str) -> _C.Graph:
        if self._captured is None:
            name = type(self).__name__
            raise RuntimeError(f"Called {name}::{method} without a preceding successful capture.")
        return self._captured

    def replay(self) -> None:
        """Queues the graph on the current stream."""
        self._whole("replay").replay()

    def reset(self) -> None:
        """Drops the graph, and releases its memory pool."""
        self._capturing = self._captured = None

    def pool(self) -> PoolId:
        """Returns the id of the graph's memory pool, which another graph may share."""
        self._whole("pool()")
        return self._pool

    def register_generator_state(self, generator: torch.Generator) -> None:
        """Only checks the generator, since a capture registers any generator that it uses."""
        if generator.device.type != devices.device_type():
            raise RuntimeError(f"Expected a generator of the card, but got {generator.device}.")

    def enable_debug_mode(self) -> None:
        """Does nothing, since any graph can be dumped."""

    def debug_dump(self, debug_path: str | os.PathLike[str]) -> None:
        """Writes each launch's op and shapes, as JSON."""
        launches = [
            {"op": launch.op, "shapes": [operand.sizes for operand in launch.operands]}
            for launch in self._whole("debug_dump").launches()
        ]
        _DUMP.check(debug_path)
        _files.write_report(debug_path, json.dumps(launches, indent=1) + "\n")


class Capturing:
    """A context that captures a graph, on a stream of its own unless it is given one."""

    default_capture_stream: torch.Stream | None = None

    def __init__(
        self,
        graph: Graph,
        pool: PoolId | None = None,
        stream: torch.Stream | None = None,
        capture_error_mode: str = "global",
    ) -> None:
        # Captures share one stream, because a shared pool reuses a block only on the stream that
        # allocated it.
        known = Capturing.default_capture_stream
        if stream is None and (known is None or known.device_index != devices.current_device()):
            Capturing.default_capture_stream = streams.Stream()
        self.capture_stream = stream or Capturing.default_capture_stream
        self._graph, self._options = graph, (pool, capture_error_mode)
        self._on_stream = streams.stream(self.capture_stream)

    def __enter__(self) -> None:
        devices.synchronize()
        memory.empty_cache()
        self._on_stream.__enter__()
        try:
            self._graph.capture_begin(*self._options)
        except BaseException:
            self._on_stream.__exit__()
            raise

    def __exit__(self, kind: type[BaseException] | None, *exception: Any) -> None:
        try:
            self._graph.capture_end()
        except RuntimeError:
            if kind is None:  # Otherwise this error only follows from the one in the block.
                raise
        finally:
            self._on_stream.__exit__()
            if kind is not None:
                self._graph.reset()
