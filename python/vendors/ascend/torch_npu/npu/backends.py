"""`torch.npu.backends`: the switches that `torch.backends.cuda` has."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from torch.backends.cuda import (
    enable_flash_sdp,
    enable_math_sdp,
    enable_mem_efficient_sdp,
    flash_sdp_enabled,
    math_sdp_enabled,
    mem_efficient_sdp_enabled,
)

from cardless._torch import internals

__all__ = [
    "enable_flash_sdp",
    "enable_math_sdp",
    "enable_mem_efficient_sdp",
    "flash_sdp_enabled",
    "math_sdp_enabled",
    "mem_efficient_sdp_enabled",
    "preferred_linalg_library",
    "sdp_kernel",
]


def _switch(flash: bool, math: bool, mem_efficient: bool) -> None:
    enable_flash_sdp(flash)
    enable_math_sdp(math)
    enable_mem_efficient_sdp(mem_efficient)


@contextlib.contextmanager
def sdp_kernel(
    enable_flash: bool = True, enable_math: bool = True, enable_mem_efficient: bool = True
) -> Iterator[dict[str, Any]]:
    """Sets PyTorch's three flags until the block ends. As on the card, they choose no kernel."""
    before = flash_sdp_enabled(), math_sdp_enabled(), mem_efficient_sdp_enabled()
    try:
        _switch(enable_flash, enable_math, enable_mem_efficient)
        yield {}
    finally:
        _switch(*before)


def preferred_linalg_library(backend: object = None) -> Any:
    """Returns the default library. As the vendor's function does, it warns of any other choice."""
    if backend is not None:
        warnings.warn(f"An NPU has one library, so {backend} is not used.", stacklevel=2)
    return internals.DEFAULT_LINALG_BACKEND


class _FftPlanCache:
    """A cache that is always empty, since FFTs run on the CPU."""

    __slots__ = ("_max_size",)
    size = 0

    def __init__(self) -> None:
        self._max_size = 10

    @property
    def max_size(self) -> int:
        return self._max_size

    @max_size.setter
    def max_size(self, value: int) -> None:
        if not isinstance(value, int) or not 1 <= value <= 99:
            raise RuntimeError(f"max_size must be from 1 to 99, but got {value!r}")
        self._max_size = value

    def clear(self) -> None:
        """Does nothing, since the cache is always empty."""


fft_plan_cache = _FftPlanCache()
