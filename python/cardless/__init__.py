"""What only a simulator has. Programs reach the card itself through `torch_npu`."""

from typing import TypedDict

import torch  # noqa: F401  It has to load libtorch before the extension does.

from cardless import _C

__all__ = ["Stats", "reset_stats", "stats"]


class Stats(TypedDict):
    """Calls by op name and by the code that ran. Transfers and views count in none."""

    jit: dict[str, int]
    precompiled: dict[str, int]
    fallback: dict[str, int]
    jit_compiles: int
    syncs: int


def stats() -> Stats:
    """Counts since the process began, or since `reset_stats()`."""
    return _C.stats()


def reset_stats() -> None:
    """Sets every count to zero. Code that was compiled stays."""
    _C.reset_stats()
