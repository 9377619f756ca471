"""Sees to it that an error in queued work reaches its cause, or else fails the process."""

import atexit
import functools
import operator
import os
import posix
import sys
import unittest
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from cardless import _C
from cardless._api import devices, exiting
from cardless._checks import hazards, tallies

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


def _check_errors_at_os_exit() -> None:
    """`os._exit` runs no exit hook, and a forked child of multiprocessing ends with it."""
    exit_at_once = os._exit

    @functools.wraps(exit_at_once)
    def _exit(status: int) -> NoReturn:
        status = operator.index(status)
        try:
            _finish(has_failed=status != 0)
        finally:
            exit_at_once(_C.exit_status(status))

    os._exit = _exit


def _check_errors_at_exec() -> None:
    """The `os.exec` functions end this program too, and all go through these two."""

    def checked(replace_process: Callable[..., NoReturn]) -> Callable[..., NoReturn]:
        @functools.wraps(replace_process)
        def execute(*arguments: Any, **options: Any) -> NoReturn:
            _finish(has_failed=False)
            if status := _C.exit_status(0):
                posix._exit(status)
            replace_process(*arguments, **options)

        return execute

    os.execv, os.execve = checked(os.execv), checked(os.execve)  # type: ignore[assignment]


def _raise_errors_of_test() -> None:
    _C.drain(abandons=True)
    if text := _C.take_late_errors(abandoned=False).decode(errors="replace"):
        raise RuntimeError(f"cardless: queued work failed, and no wait raised the error:\n{text}")


def _check_errors_after_each_unittest() -> None:
    """Otherwise the next test that waits for the device would get them."""
    run = unittest.TestCase.run

    @functools.wraps(run)
    def run_and_check(self: unittest.TestCase, result: Any = None) -> Any:
        self.addCleanup(_raise_errors_of_test)  # The first that is added runs last.
        return run(self, result)

    unittest.TestCase.run = run_and_check  # type: ignore[method-assign]


def _own_backward_passes() -> None:
    """Has the launches of autograd's threads belong to the thread that called `backward`."""
    engine = torch.autograd.Variable._execution_engine

    class Engine(type(engine)):  # type: ignore[misc]
        # No Python frame comes between, which `torch.compile` would try to trace.
        run_backward = staticmethod(functools.partial(_C.run_backward, engine.run_backward))

    torch.autograd.Variable._execution_engine = Engine()


def install() -> None:
    devices.start_observers.extend(
        [tallies.keep, _check_errors_at_os_exit, _check_errors_at_exec, _own_backward_passes]
    )
    _check_errors_after_each_unittest()  # The device may start in the middle of a test.
    exiting.at_exit(_at_exit, priority=0)
    atexit.register(_at_exit)  # The other hook does not run in a child of a plain `os.fork`.
    _C.check_errors_at_exit()
