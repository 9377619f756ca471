"""Runs a Python function in stream order."""

import threading
from collections.abc import Callable

from cardless import _C


def hold_stream_for(function: Callable[[], object], *, daemon: bool) -> None:
    """Calls `function` on another thread, and holds the current stream until it returns."""
    hold = _C.Hold()

    def run() -> None:
        try:
            function()
        finally:
            hold.release()

    threading.Thread(target=run, daemon=daemon).start()
