"""Finds the vendors, and puts the chosen one's package on the path.

cardless.pth imports this module at every start of Python, so it must import nothing slow.
"""

import os
import sys

TYPE_CHECKING = False  # Importing `typing` is slow.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec

DEFAULT_VENDOR = "ascend"
# The vendors are installed inside the package, because `pip uninstall` would leave behind a
# top-level folder that holds only other folders.
_VENDORS = os.path.join(os.path.dirname(__file__), "cardless", "_vendors")


def _entries(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:  # A stray file or a half-removed installation must not disturb Python's start.
        return []


# Maps each vendor to the package that it stands in for. A vendor is a folder that has a
# PACKAGE.dist-info, such as ascend/torch_npu.dist-info.
PACKAGES = {
    name: entry.removesuffix(".dist-info")
    for name in _entries(_VENDORS)
    for entry in _entries(os.path.join(_VENDORS, name))
    if entry.endswith(".dist-info")
}

# The libraries that read distributions' metadata, each with the class and the method that do so.
METADATA_READERS = {
    "importlib.metadata": ("PathDistribution", "read_text"),
    "importlib_metadata": ("PathDistribution", "read_text"),
    "pkg_resources": ("NullProvider", "get_metadata"),
    "pip._vendor.pkg_resources": ("NullProvider", "get_metadata"),
}

_loaded: str | None = None


def vendor() -> str:
    """Returns a key of PACKAGES, or "none". The choice is fixed once PyTorch has been imported."""
    name = _loaded or os.environ.get("CARDLESS_VENDOR", "").strip().lower()
    # A bad value counts as the default here, and is reported when the device starts.
    return name if name in PACKAGES or name == "none" else DEFAULT_VENDOR


def facts(section: str = "vendor") -> dict[str, dict[str, str]]:
    """Returns one section of each vendor's vendor.ini, by the vendor's name."""
    import configparser

    sections = {}
    for name in PACKAGES:
        parser = configparser.ConfigParser(interpolation=None)
        with open(os.path.join(_VENDORS, name, "vendor.ini"), encoding="utf-8") as file:
            parser.read_file(file)
        sections[name] = dict(parser[section]) if section in parser else {}
    return sections


def commands() -> dict[str, str]:
    """Returns the `module:function` of each command that any vendor declares."""
    return {name: entry for each in facts("commands").values() for name, entry in each.items()}


def show_vendor() -> None:
    """Appends the chosen vendor's folder to `sys.path`, so that a real package takes precedence."""
    if vendor() in PACKAGES and not _is_shown():
        sys.path.append(os.path.join(_VENDORS, vendor()))
        sys.meta_path.insert(0, _Yielder)
        sys.meta_path.insert(0, _ReaderFinder)
        for name in METADATA_READERS.keys() & sys.modules.keys():  # Another .pth file was first.
            import _cardless_metadata

            _cardless_metadata.patch(sys.modules[name])


def _is_shown() -> bool:
    return any(os.path.dirname(folder) == _VENDORS for folder in sys.path)


def _hide_vendor() -> None:
    sys.path[:] = [folder for folder in sys.path if os.path.dirname(folder) != _VENDORS]


def _choose_again() -> None:
    """Follows a changed CARDLESS_VENDOR, and gives way to a real package later on the path."""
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
    """An import hook that finds no module, but updates `sys.path` before it is searched."""

    @staticmethod
    def find_spec(name: str, *context: object) -> None:
        if name in PACKAGES.values():
            _choose_again()


class _ReaderFinder:
    """An import hook that has `_cardless_metadata` patch each of METADATA_READERS."""

    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        if name not in METADATA_READERS:
            return None
        import _cardless_metadata

        return _cardless_metadata.find_reader(name, path)


def autoload() -> None:
    """Imports the vendor's package. PyTorch calls this at the end of `import torch`.

    That package may be half imported already, if it is the one that is importing PyTorch.
    """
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
            # Libraries that probe for the package must not find one that cannot be imported.
            _hide_vendor()
            warnings.warn(f"cardless is off. {error}", stacklevel=1)


def _autoload_real_package(package: str) -> None:
    """Runs the real package's entry point, which our distribution of the same name has hidden."""
    from importlib.metadata import distributions

    for distribution in distributions(name=package):
        for entry in distribution.entry_points.select(group="torch.backends"):
            entry.load()()
