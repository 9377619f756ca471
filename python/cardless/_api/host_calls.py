"""Runs a Python function in stream order."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

from cardless import _C
from cardless._api import streams


def _holding_stream(function: Callable[[], object]) -> Callable[[], None]:
    """Holds the current stream until the returned wrapper of `function` has run."""
    hold = _C.Hold()

    def run() -> None:
        try:
            function()
        except Exception as error:
            # An executor would keep the error in a future that nobody reads.
            details = type(error), error, error.__traceback__, threading.current_thread()
            threading.excepthook(threading.ExceptHookArgs(details))
        finally:
            hold.release()

    return run


def hold_stream_for(function: Callable[[], object]) -> None:
    """Calls `function` on a daemon thread, and holds the current stream until it returns."""
    threading.Thread(target=_holding_stream(function), daemon=True).start()


@functools.cache
def _caller_for(stream: torch.Stream) -> ThreadPoolExecutor:
    """A stream's functions run in order, so one thread serves however many are queued."""
    return ThreadPoolExecutor(1, f"host functions of {stream}")


def after_queued_work(function: Callable[[], object]) -> None:
    """Calls `function` when the current stream's queued work is done, and before its later work."""
    stream = streams.current_stream()
    reached = stream.record_event()

    def call() -> None:
        reached.synchronize()
        function()

    # The calling thread must not wait, since the stream may be blocked until that thread updates a
    # graph.
    _caller_for(stream).submit(_holding_stream(call))


def queue(function: Callable[[], object]) -> None:
    """Works as `after_queued_work`, but a capture keeps the call for each of its replays."""
    _C.call_in_stream_order(lambda: after_queued_work(function))
