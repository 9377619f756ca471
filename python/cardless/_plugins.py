"""Loads plugin files: the built-in ones, those on CARDLESS_PLUGIN_PATH, and any other."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

import _cardless_site

from cardless import _C, PluginError, PluginWarning

BUILT_IN = Path(__file__).resolve().parent / "plugins"


def _load_files(files: Iterable[Path], built_in: bool = False) -> list[str]:
    """Loads the files, and returns the reason for each one that is refused."""
    # Paths are resolved so that a file which is reached twice does not conflict with itself. The
    # built-in files are all distinct, and resolving so many would slow the import.
    real = dict.fromkeys(os.fsencode(f if built_in else os.path.realpath(f)) for f in files)
    return [os.fsdecode(message) for message in _C.load_plugins(list(real), built_in)]


def _built_in_files() -> list[Path]:
    """Returns the built-in plugins, except those in a folder that is named after another vendor."""
    other_vendors = _cardless_site.PACKAGES.keys() - {_cardless_site.vendor()}
    folders = (folder for folder in BUILT_IN.glob("*") if folder.name not in other_vendors)
    return sorted(file for folder in folders for file in folder.glob("**/*.so"))


def load_at_import() -> None:
    skipped = _load_files(_built_in_files(), built_in=True)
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
