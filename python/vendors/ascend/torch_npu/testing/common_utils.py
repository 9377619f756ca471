"""Test data, and decorators that skip tests."""

import contextlib
import functools
import itertools
import json
import os
import unittest
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import torch_npu
from cardless import _files

_Test = Callable[..., Any]


def get_npu_device() -> str:
    return f"npu:{os.environ.get('SET_NPU_DEVICE', '0').strip()}"


def set_npu_device() -> str:
    torch_npu.npu.set_device(get_npu_device())
    return get_npu_device()


def _on_both(values: Any, npu_format: int, device: str | None) -> tuple[torch.Tensor, torch.Tensor]:
    cpu = torch.from_numpy(values)
    npu = cpu.to(device or get_npu_device())
    return cpu, npu if npu_format == -1 else torch_npu.npu_format_cast(npu, npu_format)


def create_common_tensor(
    item: Sequence[Any], minValue: float, maxValue: float, device: str | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns uniform values on the CPU and the NPU. `item` is a NumPy dtype, format and shape."""
    dtype, npu_format, shape = item[:3]
    return _on_both(np.random.uniform(minValue, maxValue, shape).astype(dtype), npu_format, device)


def create_dtype_tensor(
    shape: Sequence[int],
    dtype: torch.dtype,
    npu_format: int = -1,
    min_value: int = -5,
    max_value: int = 5,
    no_zero: bool = False,
    device: str | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns random values on the CPU and on the NPU. As with the vendor, any dtype other than
    bool, float16 and float32 gives int32.
    """
    floats = {torch.float16: np.float16, torch.float32: np.float32}
    values: Any
    if dtype in floats:
        values = np.random.uniform(min_value, max_value, shape).astype(floats[dtype])
    elif dtype == torch.bool:
        values = np.random.randint(0, 2, shape).astype(bool)
    else:
        values = np.random.randint(min_value, max_value + 1, shape).astype(np.int32)
    if no_zero:
        values[values == 0] = 1
    return _on_both(values, npu_format if dtype in floats else -1, device)


def test_2args_broadcast(fn: _Test) -> list[list[Any]]:
    """Returns the results of `fn` on the CPU and on the NPU, for shapes that broadcast."""
    results = []
    for shapes in [((5, 7, 3), (5, 7, 3)), ((5, 3, 4, 1), (3, 1, 1)), ((1,), (3, 1, 7))]:
        cpu, npu = zip(
            *(create_dtype_tensor(s, torch.float32, no_zero=True) for s in shapes), strict=True
        )
        results.append([fn(*cpu).numpy(), fn(*npu).cpu().numpy()])
    return results


# This keeps pytest from collecting the helper because of its name.
vars(test_2args_broadcast)["__test__"] = False


@contextlib.contextmanager
def freeze_rng_state() -> Iterator[None]:
    """Restores the CPU's generator afterwards."""
    with torch.random.fork_rng(devices=[]):
        yield


def get_cycles_per_ms() -> float:
    """Returns the cycles of `torch.npu._sleep` in a millisecond. Each takes a nanosecond."""
    return 1e6


def _skip_when(find_reason: Callable[[], str | None]) -> Callable[[_Test], _Test]:
    """Returns a decorator that decides at run time, so importing a test file starts no device."""

    def decorate(test: _Test) -> _Test:
        if isinstance(test, type):
            test.setUp = decorate(test.setUp)  # type: ignore[attr-defined]
            return test

        @functools.wraps(test)
        def guarded(*arguments: Any, **options: Any) -> Any:
            if reason := find_reason():
                raise unittest.SkipTest(reason)
            return test(*arguments, **options)

        return guarded

    return decorate


def SupportedDevices(supported_devices: Sequence[str]) -> Callable[[_Test], _Test]:
    """Skips a test unless the chip's series, such as "Ascend910B" or "Ascend910_93", is listed."""

    def find_reason() -> str | None:
        name = torch_npu.npu.get_device_name(0)
        series = name[
            : 12 if name.startswith("Ascend910_") else 9 if name.startswith("Ascend950") else 10
        ]
        return (
            None
            if series in supported_devices
            else f"Only run on {supported_devices}, not on {series}."
        )

    return _skip_when(find_reason)


def SkipIfNotGteCANNVersion(base_version: str, module: str = "CANN") -> Callable[[_Test], _Test]:
    is_recent = torch_npu.npu.utils._is_gte_cann_version(base_version, module)
    return _skip_when(lambda: None if is_recent else f"Only run on {base_version} or greater.")


class SkipIfNoLapack:
    def __call__(self, fn: _Test) -> _Test:
        return _skip_when(lambda: None if torch._C.has_lapack else "PyTorch has no LAPACK.")(fn)


class Baseline:
    """A JSON file with a figure for each test, against which later runs are compared."""

    def __init__(self, baselineFile: str) -> None:
        self._file = Path(baselineFile)
        self._figures = json.loads(self._file.read_bytes()) if self._file.exists() else {}

    def get_baseline(self, resourceId: str) -> Any:
        return self._figures.get(resourceId)

    def set_baseline(self, resourceId: str, baseline: Any) -> None:
        self._figures[resourceId] = baseline

    def save_baseline(self) -> None:
        _files.write(self._file, json.dumps(self._figures).encode())


def is_iterable(obj: object) -> bool:
    return bool(np.iterable(obj))


def iter_indices(tensor: torch.Tensor) -> Iterable[int | tuple[int, ...]]:
    """Returns every index: integers for a vector, tuples for higher ranks, none for a scalar."""
    return (
        range(sum(tensor.shape))
        if tensor.dim() < 2
        else itertools.product(*map(range, tensor.shape))
    )


def check_operators_in_prof(
    expected_operators: list[str], prof: Any, unexpected_operators: list[str] | None = None
) -> bool:
    ran = {average.key for average in prof.key_averages()}
    return ran.issuperset(expected_operators) and ran.isdisjoint(unexpected_operators or ())
