"""Hooks that run as the process exits."""

import contextlib
import time
from collections.abc import Callable
from multiprocessing import util
from pathlib import Path


def at_exit(function: Callable[[], None], priority: int) -> None:
    """Calls `function` at exit, in order of falling priority.

    Unlike `atexit`, this also works in a child of multiprocessing.
    """

    def register(_: object = None) -> None:
        util.Finalize(None, function, exitpriority=priority)

    register()
    util.register_after_fork(function, register)  # A forked child starts with no finalizer.


def _is_autograd_running() -> bool:
    for status in Path("/proc/self/task").glob("*/stat"):
        # Reading the file releases the GIL, so a thread that was waiting for it shows as running.
        with contextlib.suppress(OSError):
            name, _, rest = status.read_bytes().rpartition(b") ")
            if b"(pt_autograd" in name and rest.startswith(b"R"):
                return True
    return False


def await_autograd() -> None:
    """Waits up to a second for autograd's threads to become idle.

    They free Python objects after `backward` returns, and would abort the process if the
    interpreter had shut down by then.
    """
    deadline = time.monotonic() + 1
    while _is_autograd_running() and time.monotonic() < deadline:
        time.sleep(0.001)
