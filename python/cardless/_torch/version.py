"""Finds the core for the installed PyTorch, whose C++ ABI changes with each release."""

import functools
import importlib.util
import os
import re
import runpy

# Each folder in here is named after a release, and holds the extension `_C` for it.
_CORES = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_cores")


def _numbers(release: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", release)))


@functools.cache
def running() -> str:
    """Returns the installed PyTorch's release, such as "2.10.0", without importing PyTorch."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise ImportError("cardless needs PyTorch, which is not installed.")
    file = os.path.join(os.path.dirname(spec.origin), "version.py")
    version: str = runpy.run_path(file)["__version__"]
    return version.partition("+")[0]


def since(release: str) -> bool:
    """Returns whether the installed PyTorch is `release`, such as "2.9", or a later one."""
    return _numbers(running()) >= _numbers(release)


def cores() -> list[str]:
    """Returns the releases that this installation has a core for, oldest first."""
    return sorted(os.listdir(_CORES), key=_numbers)


def core_folder() -> str:
    """Returns the folder of the core for the installed PyTorch, and raises if there is none."""
    if running() not in cores():
        raise ImportError(
            f"This cardless was built for PyTorch {', '.join(cores())}, but PyTorch is "
            f"{running()}. Build it for that one with `pip install --force-reinstall --no-deps "
            "--no-cache-dir SOURCE`, where SOURCE is its checkout or git URL, or install "
            f"torch=={cores()[-1]}. CARDLESS_VENDOR=none silences this."
        )
    return os.path.join(_CORES, running())
