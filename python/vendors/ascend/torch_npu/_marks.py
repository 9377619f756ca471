"""Keeps the ranges of `mstx`, and passes them to the running profiler.

These ranges need not nest, and may end on another thread, so PyTorch's own ranges cannot show them
on a stream. The vendor's profiler therefore reads them from here. Only PyTorch's profiler gets them
through `record_function`.
"""

import contextlib
import itertools
import string
import time
import urllib.parse
from typing import NamedTuple

import torch

from cardless._torch import internals

# Other characters are escaped. Kineto writes quotes unescaped, which breaks its JSON, and drops a
# name that is not ASCII.
_SAFE = " " + string.punctuation.replace('"', "").replace("\\", "")


class Range(NamedTuple):
    message: str
    domain: str
    stream: tuple[int, int] | None  # This is the stream's device index and id.
    thread: int
    start_ns: int
    end_ns: int | None = None  # A mark has no end.


_numbers = itertools.count(1)
_open: dict[int, tuple[Range, contextlib.ExitStack]] = {}
_recorded: list[Range] | None = None


def _tell_pytorch(begun: Range) -> contextlib.ExitStack:
    scope = contextlib.ExitStack()
    if _recorded is None and internals.is_profiler_enabled():
        name = begun.message if begun.domain == "default" else f"{begun.domain}: {begun.message}"
        name = urllib.parse.quote(name, _SAFE, errors="backslashreplace")
        scope.enter_context(torch.profiler.record_function(name))
    return scope


def _keep(finished: Range) -> None:
    if (recorded := _recorded) is not None:
        recorded.append(finished)


def mark(point: Range) -> None:
    _tell_pytorch(point).close()
    _keep(point)


def start(begun: Range) -> int:
    number = next(_numbers)
    _open[number] = begun, _tell_pytorch(begun)
    return number


def end(number: int, domain: str) -> bool:
    """Ends a range, and returns whether it was open in that domain."""
    if number not in _open or _open[number][0].domain != domain:
        return False
    begun, scope = _open.pop(number)
    scope.close()
    _keep(begun._replace(end_ns=time.time_ns()))
    return True


class Recording:
    """Collects ranges from its construction until `stop`, and clips them to that interval."""

    def __init__(self) -> None:
        global _recorded
        self._start_ns = time.time_ns()
        self._ranges: list[Range] = []
        _recorded = self._ranges

    def stop(self) -> list[Range]:
        global _recorded
        _recorded = None
        now = time.time_ns()
        unfinished = [begun._replace(end_ns=now) for begun, _ in list(_open.values())]
        return [
            each._replace(start_ns=max(each.start_ns, self._start_ns))
            for each in self._ranges + unfinished
        ]
