"""What a process does last."""

import contextlib
import time
from collections.abc import Callable
from multiprocessing import util
from pathlib import Path


def at_exit(function: Callable[[], None], priority: int) -> None:
    """Also in a child of multiprocessing, where `atexit` may not run. The highest runs first."""

    def register(_: object = None) -> None:
        util.Finalize(None, function, exitpriority=priority)

    register()
    util.register_after_fork(function, register)  # A forked child starts with no finalizer.


def _is_autograd_running() -> bool:
    for status in Path("/proc/self/task").glob("*/stat"):
        # Reading gives up the GIL, so a thread that only waits for that shows as running.
        with contextlib.suppress(OSError):
            name, _, rest = status.read_bytes().rpartition(b") ")
            if b"(pt_autograd" in name and rest.startswith(b"R"):
                return True
    return False


def await_autograd() -> None:
    """Its threads free Python objects after `backward` returns, and abort if Python has ended."""
    deadline = time.monotonic() + 1
    while _is_autograd_running() and time.monotonic() < deadline:
        time.sleep(0.001)
