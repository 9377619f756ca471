"""Marks and ranges for the profiler. As with the vendor, bad input warns and never raises."""

import collections
import functools
import threading
import time
import warnings
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from cardless._api.streams import Stream
from torch_npu import _marks

__all__ = ["annotate", "mstx"]
_P = ParamSpec("_P")
_R = TypeVar("_R")


class _Pushed(threading.local):
    def __init__(self) -> None:
        self.by_domain: dict[str, list[int]] = collections.defaultdict(list)


_pushed = _Pushed()


def _refuse(function: str, name: str, value: object, wanted: str, depth: int = 1) -> None:
    message = f"Invalid {name} for mstx.{function}: {value!r} is not {wanted}."
    warnings.warn(message, stacklevel=2 + depth)


def _is_valid(function: str, stream: object = None, **texts: object) -> bool:
    for name, text in texts.items():
        if not text or not isinstance(text, str):
            _refuse(function, name, text, "a string of some length", depth=2)
            return False
    if stream and not isinstance(stream, Stream):
        _refuse(function, "stream", stream, "a torch.npu.Stream", depth=2)
        return False
    return True


def _range(message: str, stream: Stream | None, domain: str) -> _marks.Range:
    place = (stream.device_index, stream.stream_id) if stream else None
    return _marks.Range(message, domain, place, threading.get_native_id(), time.time_ns())


class annotate:  # noqa: N801
    """A range around a block, or around each call of a function, whose name is the default."""

    def __init__(
        self, message: str = "", stream: Stream | None = None, domain: str = "default"
    ) -> None:
        self.message, self.stream, self.domain = message, stream, domain
        self._numbers: list[int] = []

    def __enter__(self) -> "annotate":
        self._numbers.append(mstx.range_start(self.message, self.stream, self.domain))
        return self

    def __exit__(self, *error: object) -> None:
        if number := self._numbers.pop():
            mstx.range_end(number, self.domain)

    def __call__(self, func: Callable[_P, _R]) -> Callable[_P, _R]:
        @functools.wraps(func)
        def annotated(*arguments: _P.args, **options: _P.kwargs) -> _R:
            with annotate(self.message or func.__name__, self.stream, self.domain):
                return func(*arguments, **options)

        return annotated


class mstx:  # noqa: N801
    """Marks and ranges, which show on the host's timeline and on that of `stream`, if given."""

    annotate = annotate

    @staticmethod
    def mark(message: str, stream: Stream | None = None, domain: str = "default") -> None:
        # The vendor accepts an empty domain only in this method.
        domain = "default" if domain == "" else domain
        if _is_valid("mark", stream, message=message, domain=domain):
            _marks.mark(_range(message, stream, domain))

    @staticmethod
    def range_start(message: str, stream: Stream | None = None, domain: str = "default") -> int:
        """Starts a range. Returns its id for `range_end`, or 0 for bad input."""
        if not _is_valid("range_start", stream, message=message, domain=domain):
            return 0
        return _marks.start(_range(message, stream, domain))

    @staticmethod
    def range_end(range_id: int, domain: str = "default") -> None:
        if range_id == 0 or not _is_valid("range_end", domain=domain):
            return
        if not isinstance(range_id, int) or not _marks.end(range_id, domain):
            _refuse("range_end", "range_id", range_id, f"an open range of the domain {domain!r}")

    @staticmethod
    def range_push(message: str, stream: Stream | None = None, domain: str = "default") -> int:
        """Starts a nested range.

        Returns its depth in this thread and domain, or -1 for bad input.
        """
        if not _is_valid("range_push", stream, message=message, domain=domain):
            return -1
        numbers = _pushed.by_domain[domain]
        numbers.append(_marks.start(_range(message, stream, domain)))
        return len(numbers) - 1

    @staticmethod
    def range_pop(domain: str = "default") -> int:
        """Ends the innermost range. Returns its depth, or -1 if there is none."""
        if not _is_valid("range_pop", domain=domain) or not (numbers := _pushed.by_domain[domain]):
            return -1
        _marks.end(numbers.pop(), domain)
        return len(numbers)

    @staticmethod
    def mstx_range(
        message: str, stream: Stream | None = None, domain: str = "default"
    ) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
        return annotate(message, stream, domain)
