"""Loads plugin files: the built-in ones, those on CARDLESS_PLUGIN_PATH, and any other."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

import _cardless_site

from cardless import _C, PluginError, PluginWarning

BUILT_IN = Path(__file__).resolve().parent / "plugins"


def _load_files(files: Iterable[Path]) -> list[str]:
    """Loads the files, and returns the reason for each one that is refused."""
    # Paths are resolved so that a file which is reached twice does not conflict with itself.
    real = dict.fromkeys(os.fsencode(os.path.realpath(file)) for file in files)
    return list(map(os.fsdecode, _C.load_plugins(list(real))))


def _declare_built_in() -> list[str]:
    """Binds the built-in operators from their index. Each file is opened at its first call."""
    index = (BUILT_IN / "plugins.index").read_bytes()
    other_vendors = list(_cardless_site.PACKAGES.keys() - {_cardless_site.vendor()})
    refusals = _C.declare_built_in_plugins(os.fsencode(BUILT_IN), index, other_vendors)
    return list(map(os.fsdecode, refusals))


def load_at_import() -> None:
    skipped = _declare_built_in()
    for entry in map(str.strip, os.environ.get("CARDLESS_PLUGIN_PATH", "").split(":")):
        if not entry:
            continue
        folder = os.path.expanduser(entry)
        try:
            names = sorted(name for name in os.listdir(folder) if name.lower().endswith(".so"))
        except OSError as error:
            skipped.append(f"cannot read {folder} on CARDLESS_PLUGIN_PATH: {error.strerror}")
        else:
            skipped += _load_files(Path(folder, name) for name in names)
    for reason in skipped:
        warnings.warn(f"{reason}\ncardless goes on without it.", PluginWarning, stacklevel=1)


def load(path: str | os.PathLike[str]) -> None:
    if refusals := _load_files([Path(path).expanduser()]):
        raise PluginError(refusals[0])
