"""Chooses the release of torch_npu that goes with the installed PyTorch, without importing it."""

import functools
import os
from typing import NamedTuple

from cardless._checks import tables
from cardless._torch import version


class Release(NamedTuple):
    """A row of releases.txt."""

    version: str
    cann: str
    commit: str


RELEASES = [Release(*line.split()) for line in tables.lines(__file__, "releases.txt")]


@functools.cache
def imitated() -> Release:
    """Returns the release for the installed PyTorch, or the last one before it."""
    # The vendor's version is PyTorch's, followed by the number of its own revision.
    earlier = [each for each in RELEASES if version.since(each.version.partition(".post")[0])]
    return earlier[-1] if earlier else RELEASES[0]


def reported_version() -> str:
    """Returns the version that torch_npu and its metadata give.

    Programs check that the two packages have the same minor version. So where the vendor has no
    release for PyTorch's, this is the number that its first one would have.
    """
    major, minor = version.running().split(".")[:2]
    real = imitated().version
    return real if real.startswith(f"{major}.{minor}.") else f"{major}.{minor}.0"


def toolkit() -> str:
    """Returns the folder that stands in for CANN's: it has the version, and libraries to link."""
    return os.path.join(os.path.dirname(__file__), "toolkit", imitated().cann)
