"""Runs a Python function in stream order."""

import threading
from collections.abc import Callable

from cardless import _C
from cardless._api import streams


def hold_stream_for(function: Callable[[], object], *, daemon: bool) -> None:
    """Calls `function` on another thread, and holds the current stream until it returns."""
    hold = _C.Hold()

    def run() -> None:
        try:
            function()
        finally:
            hold.release()

    threading.Thread(target=run, daemon=daemon).start()


def queue(function: Callable[[], object]) -> None:
    """Has the current stream call `function` in its turn, and again at each replay of a capture."""

    def start() -> None:
        reached = streams.current_stream().record_event()

        def call() -> None:
            reached.synchronize()
            function()

        # The calling thread must not wait, since the stream may be blocked until that thread
        # updates a graph.
        hold_stream_for(call, daemon=False)

    _C.call_in_stream_order(start)
