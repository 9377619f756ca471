"""Runs when Python starts, by cardless.pth, so it imports nothing that is slow."""

import os
import sys

PACKAGES = {"ascend": "torch_npu", "musa": "torch_musa"}
# Inside the package, since pip leaves behind a folder that held only folders.
_VENDORS = os.path.join(os.path.dirname(__file__), "cardless", "_vendors")

_loaded: str | None = None


def vendor() -> str:
    """A key of PACKAGES, or "none". A program may change it until PyTorch has loaded one."""
    name = _loaded or os.environ.get("CARDLESS_VENDOR", "").strip().lower()
    # A bad value counts as the default, and is reported when the device starts.
    return name if name in PACKAGES or name == "none" else "ascend"


def show_vendor() -> None:
    """Makes the chosen vendor's package importable, behind any real one."""
    if vendor() in PACKAGES and not _is_shown():
        sys.path.append(os.path.join(_VENDORS, vendor()))
        sys.meta_path.insert(0, _Yielder)


def _is_shown() -> bool:
    return any(os.path.dirname(folder) == _VENDORS for folder in sys.path)


def _hide_vendor() -> None:
    sys.path[:] = [folder for folder in sys.path if os.path.dirname(folder) != _VENDORS]


def _choose_again() -> None:
    """Steps aside for a real package that came onto the path after ours."""
    package = PACKAGES.get(vendor())
    if not _is_shown() or package in sys.modules:
        return
    _hide_vendor()
    if package:
        specs = (finder.find_spec(package, None) for finder in sys.meta_path)
        # A bare folder of that name has no origin, and is not the package.
        if not any(spec and spec.origin for spec in specs):
            sys.path.append(os.path.join(_VENDORS, vendor()))


class _Yielder:
    """Finds nothing, but puts the path right before the others search it."""

    @staticmethod
    def find_spec(name: str, *context: object) -> None:
        if name in PACKAGES.values():
            _choose_again()


def autoload() -> None:
    """PyTorch calls this at the end of `import torch`, which the package may be inside."""
    global _loaded
    _choose_again()
    _loaded = vendor()
    if _loaded not in PACKAGES:
        return
    if not _is_shown():
        _autoload_real_package(PACKAGES[_loaded])
        return
    import warnings

    from cardless._warnings import never_raising

    with never_raising():
        try:
            __import__(PACKAGES[_loaded])
        except ImportError as error:
            # So that libraries do not find a package that they cannot import.
            _hide_vendor()
            warnings.warn(f"cardless is off. {error}", stacklevel=1)


def _autoload_real_package(package: str) -> None:
    """PyTorch did not see its entry point, if it has one: ours stood before it."""
    from importlib.metadata import distributions

    for distribution in distributions(name=package):
        for entry in distribution.entry_points.select(group="torch.backends"):
            entry.load()()
