"""Checks PyTorch's release. The extension uses its C++ ABI, which changes with each one."""

import functools
import importlib.util
import runpy
from pathlib import Path


@functools.cache
def running() -> str:
    """Returns the installed PyTorch's release, such as "2.10.0", without importing PyTorch."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise ImportError("cardless needs PyTorch, which is not installed.")
    version: str = runpy.run_path(str(Path(spec.origin).with_name("version.py")))["__version__"]
    return version.partition("+")[0]


def built_for() -> str:
    return (Path(__file__).parents[1] / "torch_version.txt").read_text().strip()


def check_torch() -> None:
    """Loads PyTorch, whose libraries the extension needs, and raises if it is another release."""
    import torch

    running = str(torch.__version__).partition("+")[0]
    if running != built_for():
        raise ImportError(
            f"This cardless was built for PyTorch {built_for()}, but PyTorch is {running}. "
            "Build it for that one with `pip install --force-reinstall --no-deps --no-cache-dir "
            f"SOURCE`, where SOURCE is its checkout or git URL, or install torch=={built_for()}. "
            "CARDLESS_VENDOR=none silences this."
        )
