"""Finds the line of the user's program that a call comes from."""

import functools
import itertools
import os
import re
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch

import cardless
from cardless._checks import libraries
from cardless._checks.findings import UNKNOWN, Site
from cardless._torch import internals

_ours = [torch.__path__[0] + os.sep, cardless.__path__[0] + os.sep, "<frozen ", "<eval_with_key>"]
# These libraries only forward their caller's request, so the caller's line is reported.
_RELAYS = r"-packages/(numpy/|typing_extensions\.py)"
_STANDARD = os.path.dirname(functools.__file__) + os.sep

_counter = itertools.count()
_numbers: dict[tuple[str, int, Site | None], int] = {}
_sites: dict[int, Site] = {}


@functools.cache
def _is_users(file: str) -> bool:
    """Returns whether a finding may point at `file`.

    A library such as transformers counts, because that is where the card is misused.
    """
    is_standard = file.startswith(_STANDARD) and "-packages" not in file
    return not (is_standard or file.startswith(tuple(_ours)) or re.search(_RELAYS, file))


def pass_over(folder: str) -> None:
    """Has findings point at the caller of a package that only forwards to the device."""
    _ours.append(folder + os.sep)
    _is_users.cache_clear()
    _is_own.cache_clear()


def _runs_backward(frame: FrameType) -> bool:
    return frame.f_code.co_name == "_engine_run_backward"


def _in_backward() -> FrameType | None:
    """Returns the frame that waits in `backward`, since autograd's threads have no frames."""
    # No local variable may hold the frames: this frame is among them, and the cycle would keep
    # tensors alive.
    return next(filter(_runs_backward, sys._current_frames().values()), None)


def _users_frame(frame: FrameType | None) -> FrameType | None:
    while frame is not None and not _is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def current_number() -> int:
    """Returns a number for the user's current line, or -1. Launch records store this number."""
    frame = _users_frame(sys._getframe()) or _users_frame(_in_backward())
    if frame is None:
        return -1
    file = frame.f_code.co_filename
    caller = _own_line(frame) if libraries.package_of(file) else None
    return number_of(file, frame.f_lineno, caller)


def _own_line(frame: FrameType | None) -> Site | None:
    """Returns the innermost line that is in no library. A library's own process has none."""
    while frame is not None:
        file = frame.f_code.co_filename
        if _is_own(file):
            return Site(file, frame.f_lineno)
        frame = frame.f_back
    return None


@functools.cache
def _is_own(file: str) -> bool:
    # Code that a library generates has a name in angle brackets, and no file.
    return _is_users(file) and not file.startswith("<") and not libraries.package_of(file)


def number_of(file: str, line: int, caller: Site | None = None) -> int:
    place = file, line, caller
    if (number := _numbers.get(place)) is None:
        number = _numbers[place] = next(_counter)
        _sites[number] = Site(file, line, libraries.package_of(file), caller)
    return number


def numbered(number: int) -> Site:
    return _sites.get(number, UNKNOWN)


def current() -> Site:
    return numbered(current_number())


def untraced(callback: Callable[..., Any]) -> Callable[..., Any]:
    """Hides a callback from Dynamo, which would take it for part of the compiled program."""
    internals.hide_from_dynamo(callback)
    return callback
