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


def after_queued_work(function: Callable[[], object]) -> None:
    """Calls `function` when the current stream's queued work is done, and before its later work."""
    reached = streams.current_stream().record_event()

    def call() -> None:
        reached.synchronize()
        function()

    # The calling thread must not wait, since the stream may be blocked until that thread updates a
    # graph.
    hold_stream_for(call, daemon=False)


def queue(function: Callable[[], object]) -> None:
    """Works as `after_queued_work`, but a capture keeps the call for each of its replays."""
    _C.call_in_stream_order(lambda: after_queued_work(function))
