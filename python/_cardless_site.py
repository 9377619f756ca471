"""Runs when Python starts, by cardless.pth, so it imports nothing that is slow."""

import os
import sys

_PACKAGE = "torch_npu"
# Inside the package, since pip leaves behind a folder that held only folders.
_FOLDER = os.path.join(os.path.dirname(__file__), "cardless", "_vendors", "ascend")


def is_switched_off() -> bool:
    # A bad value counts as the default, and is reported when the device starts.
    return os.environ.get("CARDLESS_VENDOR", "").strip().lower() == "none"


def show_vendor() -> None:
    """Makes the chosen vendor's package importable, behind any real one."""
    if not is_switched_off() and _FOLDER not in sys.path:
        sys.path.append(_FOLDER)
        sys.meta_path.insert(0, _Yielder)


def _hide_vendor() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != _FOLDER]


class _Yielder:
    """Finds nothing, but steps aside for a real package that came onto the path after ours."""

    @staticmethod
    def find_spec(name: str, *context: object) -> None:
        if name != _PACKAGE or _FOLDER not in sys.path:
            return
        _hide_vendor()
        specs = (finder.find_spec(name, None) for finder in sys.meta_path)
        # A bare folder of that name has no origin, and is not the package.
        if not any(spec and spec.origin for spec in specs) and not is_switched_off():
            sys.path.append(_FOLDER)


def autoload_ascend() -> None:
    """PyTorch calls this at the end of `import torch`, which torch_npu may be inside."""
    if _PACKAGE not in sys.modules:
        _Yielder.find_spec(_PACKAGE)
    if _FOLDER not in sys.path:
        _autoload_real_package()
        return
    try:
        __import__(_PACKAGE)
    except ImportError as error:
        import warnings

        # So that libraries do not find a package that they cannot import.
        _hide_vendor()
        warnings.warn(f"cardless is off. {error}", stacklevel=1)


def _autoload_real_package() -> None:
    """PyTorch did not see its entry point, if it has one: ours stood before it."""
    from importlib.metadata import distributions

    for distribution in distributions(name=_PACKAGE):
        for entry in distribution.entry_points.select(group="torch.backends"):
            entry.load()()
