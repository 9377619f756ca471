"""Chooses the release of torch_npu that goes with the installed PyTorch, without importing it."""

import functools
import re
from typing import NamedTuple

from cardless._checks import tables
from cardless._torch import version


class Release(NamedTuple):
    """A row of releases.txt."""

    version: str
    cann: str
    commit: str


RELEASES = [Release(*line.split()) for line in tables.lines(__file__, "releases.txt")]


def _numbers(text: str) -> list[int]:
    """Returns the release of PyTorch with which a version of either package starts."""
    return [int(number) for number in re.findall(r"\d+", text)[:3]]


@functools.cache
def imitated() -> Release:
    """Returns the release for the installed PyTorch, or the last one before it."""
    running = _numbers(version.running())
    earlier = [release for release in RELEASES if _numbers(release.version) <= running]
    return earlier[-1] if earlier else RELEASES[0]


def reported_version() -> str:
    """Returns the version that torch_npu and its metadata give.

    Programs check that the two packages have the same minor version. So where the vendor has no
    release for PyTorch's, this is the number that its first one would have.
    """
    major, minor = _numbers(version.running())[:2]
    real = imitated().version
    return real if _numbers(real)[:2] == [major, minor] else f"{major}.{minor}.0"
