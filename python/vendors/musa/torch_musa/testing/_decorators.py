"""Decorators that choose where a test runs."""

import functools
import platform
from collections.abc import Callable
from typing import Any

import pytest

import torch_musa

MUSA_AVAILABLE = torch_musa.is_available()
MULTIGPU_AVAILABLE = torch_musa.device_count() >= 2

skip_if_musa_unavailable = pytest.mark.skipif(
    not MUSA_AVAILABLE, reason="No MUSA device is detected"
)
skip_if_not_multiple_musa_device = pytest.mark.skipif(
    not MULTIGPU_AVAILABLE, reason="Expect multiple MUSA devices"
)


def skip_on_cpu_arch(arch: str = "aarch64", reason: str | None = None) -> pytest.MarkDecorator:
    host = platform.processor().lower()
    return pytest.mark.skipif(arch.lower() == host, reason=reason or f"Limited support on {host}")


def test_on_nonzero_card_if_multiple_musa_device(
    musa_device: int,
) -> Callable[[Callable[..., Any]], Callable[..., None]]:
    """With several devices, runs a test on `musa_device` first and then on the current device."""

    def decorate(test: Callable[..., Any]) -> Callable[..., None]:
        @functools.wraps(test)
        def run(*args: Any, **kwargs: Any) -> None:
            if MULTIGPU_AVAILABLE:
                with torch_musa.device(musa_device):
                    print(f"testing on card {musa_device}...")
                    test(*args, **kwargs)
            test(*args, **kwargs)

        return run

    return decorate


# Otherwise pytest would collect the decorator from a module that imports it by name.
vars(test_on_nonzero_card_if_multiple_musa_device)["__test__"] = False
