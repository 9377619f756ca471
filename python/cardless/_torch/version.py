"""Checks PyTorch's release. The extension uses its C++ ABI, which changes with each one."""

from pathlib import Path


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
