"""What a process does last."""

from collections.abc import Callable
from multiprocessing import util


def at_exit(function: Callable[[], None], priority: int) -> None:
    """Also in a child of multiprocessing, where `atexit` may not run. The highest runs first."""

    def register(_: object = None) -> None:
        util.Finalize(None, function, exitpriority=priority)

    register()
    util.register_after_fork(function, register)  # A forked child starts with no finalizer.
