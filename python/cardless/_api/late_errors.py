"""Makes sure that an error in queued work is raised to its caller, or else fails the process."""

import atexit
import functools
import operator
import posix
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from cardless import _C
from cardless._api import devices, exiting
from cardless._checks import hazards, tallies
from cardless._torch import patches

# A program that has failed anyway waits only this long for the findings of its queued work.
_SECONDS_AFTER_FAILURE = 2.0


def _finish(has_failed: bool) -> None:
    if not _C.is_started():
        return
    tallies.keep()  # C++ code may have started the device without telling Python.
    try:
        _C.drain(limit=_SECONDS_AFTER_FAILURE if has_failed else None)
    finally:
        hazards.deliver()


def _at_exit() -> None:
    _finish(has_failed=hasattr(sys, "last_value"))


def _checking_errors(exit_at_once: Callable[[int], NoReturn]) -> Callable[[int], NoReturn]:
    @functools.wraps(exit_at_once)
    def _exit(status: int) -> NoReturn:
        status = operator.index(status)
        try:
            _finish(has_failed=status != 0)
        finally:
            exit_at_once(_C.exit_status(status))

    return _exit


def _checking_errors_first(replace_process: Callable[..., NoReturn]) -> Callable[..., NoReturn]:
    @functools.wraps(replace_process)
    def execute(*arguments: Any, **options: Any) -> NoReturn:
        _finish(has_failed=False)
        if status := _C.exit_status(0):
            posix._exit(status)  # `os._exit` would print the errors a second time.
        replace_process(*arguments, **options)

    return execute


def _raise_errors_of_test() -> None:
    _C.drain(abandons=True)
    if text := _C.take_late_errors(abandoned=False).decode(errors="replace"):
        raise RuntimeError(f"cardless: queued work failed, and no wait raised the error:\n{text}")


def _checking_errors_of_test(run: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run)
    def run_and_check(self: Any, result: Any = None) -> Any:
        self.addCleanup(_raise_errors_of_test)  # The first cleanup that is added runs last.
        return run(self, result)

    return run_and_check


def _tracking_caller(engine: Any) -> Any:
    class Engine(type(engine)):  # type: ignore[misc]
        # A partial adds no Python frame, which `torch.compile` would try to trace.
        run_backward = staticmethod(functools.partial(_C.run_backward, engine.run_backward))

    return Engine()


def install() -> None:
    os_exit = patches.declare(
        "os._exit",
        "It runs no exit hook, so an error in queued work would be lost. A forked child of "
        "multiprocessing ends with it.",
        devices.AT_START,
    )
    engine = patches.declare(
        "torch.autograd.Variable._execution_engine",
        "Errors in the work that autograd's threads queue belong to the caller of backward(). A "
        "pass with no hook and no custom function runs on the caller's thread, which is faster.",
        devices.AT_START,
    )
    for name in ("os.execv", "os.execve"):  # The other `exec` functions call these two.
        why = "It ends the program with no exit hook, so an error in queued work would be lost."
        execute = patches.declare(name, why, devices.AT_START)
        devices.start_observers.append(functools.partial(execute.wrap, _checking_errors_first))
    why = "An error in queued work would otherwise fail the next test that waits for the device."
    patches.wrap_on_import("unittest.case", "TestCase.run", _checking_errors_of_test, why)
    devices.start_observers.append(tallies.keep)
    devices.start_observers.append(lambda: os_exit.wrap(_checking_errors))
    devices.start_observers.append(lambda: engine.wrap(_tracking_caller))
    exiting.at_exit(_at_exit, priority=0)
    atexit.register(_at_exit)  # The hook above does not run in a child of a plain `os.fork`.
    _C.check_errors_at_exit()
