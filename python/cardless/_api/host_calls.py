"""Python functions as steps of a stream."""

import threading
from collections.abc import Callable

from cardless import _C


def hold_stream_for(function: Callable[[], object], *, daemon: bool) -> None:
    """Calls it on another thread. Later work on the current stream starts once it has ended."""
    hold = _C.Hold()

    def run() -> None:
        try:
            function()
        finally:
            hold.release()

    threading.Thread(target=run, daemon=daemon).start()
