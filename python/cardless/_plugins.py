"""Which plugin files are loaded: the built-in ones, those on the path, and any that is given."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

import _cardless_site

from cardless import _C, PluginError, PluginWarning

BUILT_IN = Path(__file__).resolve().parent / "plugins"


def _refusals(files: Iterable[Path], built_in: bool = False) -> list[str]:
    # A file is known by its real path, so that one reached twice is not its own rival. The
    # built-in ones are known to differ, and resolving so many would slow the import.
    real = dict.fromkeys(os.fsencode(f if built_in else os.path.realpath(f)) for f in files)
    return [os.fsdecode(message) for message in _C.load_plugins(list(real), built_in)]


def _built_in_files() -> list[Path]:
    """A folder that is named after a vendor is loaded for that vendor only, and the rest always."""
    other_vendors = _cardless_site.PACKAGES.keys() - {_cardless_site.vendor()}
    folders = (folder for folder in BUILT_IN.glob("*") if folder.name not in other_vendors)
    return sorted(file for folder in folders for file in folder.glob("**/*.so"))


def load_at_import() -> None:
    skipped = _refusals(_built_in_files(), built_in=True)
    for entry in map(str.strip, os.environ.get("CARDLESS_PLUGIN_PATH", "").split(":")):
        if not entry:
            continue
        folder = os.path.expanduser(entry)
        try:
            names = sorted(name for name in os.listdir(folder) if name.lower().endswith(".so"))
        except OSError as error:
            skipped.append(f"cannot read {folder} on CARDLESS_PLUGIN_PATH: {error.strerror}")
        else:
            skipped += _refusals(Path(folder, name) for name in names)
    for reason in skipped:
        warnings.warn(f"{reason}\ncardless goes on without it.", PluginWarning, stacklevel=1)


def load(path: str | os.PathLike[str]) -> None:
    if refusals := _refusals([Path(path).expanduser()]):
        raise PluginError(refusals[0])
