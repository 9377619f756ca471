"""Helpers that concern the machine or the process, not one operator."""

import functools
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import pytest
import torch
from torch.testing import assert_close

import torch_musa

assert_equal = functools.partial(assert_close, rtol=0, atol=0)


def get_musa_arch() -> int:
    """Returns $TORCH_MUSA_ARCH, or else the capability of device 0, as in 22 for 2.2."""
    if (chosen := os.environ.get("TORCH_MUSA_ARCH")) is not None:
        if chosen.strip() not in ("21", "22", "31"):
            raise ValueError(f"TORCH_MUSA_ARCH is {chosen!r}, but has to be 21, 22 or 31")
        return int(chosen)
    if not torch_musa.is_available():
        return 22  # The vendor's default lets a suite be collected without a device.
    major, minor = torch_musa.get_device_capability(0)
    return 10 * major + minor


@functools.cache
def get_cycles_per_ms() -> float:
    """Returns how many cycles of `torch_musa._sleep` take a millisecond."""

    def rate(cycles: int) -> float:
        start, end = (torch_musa.Event(enable_timing=True) for _ in range(2))
        start.record()
        torch_musa._sleep(cycles)
        end.record()
        end.synchronize()
        return cycles / start.elapsed_time(end)

    return statistics.median(rate(1_000_000) for _ in range(10))


def freeze_rng_state() -> AbstractContextManager[None]:
    """Restores the generators of the CPU and of the current device when the block ends."""
    devices = [torch_musa.current_device()] if torch_musa.is_available() else []
    frozen: AbstractContextManager[None] = torch.random.fork_rng(devices, device_type="musa")
    return frozen


def cpu_and_musa() -> tuple[str, Any]:
    return "cpu", pytest.param("musa", marks=pytest.mark.needs_musa)


def needs_musa(test_func: Callable[..., Any]) -> Any:
    return pytest.mark.needs_musa(test_func)


_CHILD = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
pickle.load(sys.stdin.buffer)()
"""


def spawn_isolated_test(fn: Callable[..., Any]) -> Callable[..., None]:
    """Runs the test in a process of its own. It needs cloudpickle."""

    @functools.wraps(fn)
    def run(*args: Any, **kwargs: Any) -> None:
        import cloudpickle

        # `sys.path` is sent first, since unpickling the test may import its own module.
        parts = sys.path, functools.partial(fn, *args, **kwargs)
        child = subprocess.run(
            [sys.executable, "-c", _CHILD],
            input=b"".join(map(cloudpickle.dumps, parts)),
            capture_output=True,
            check=False,
        )
        if child.returncode:
            errors = child.stderr.decode(errors="replace")
            raise RuntimeError(f"[Error raised in subprocess]:\n{errors}")

    return run
