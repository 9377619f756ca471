"""Updates a folder of generated files, and loses none of the user's.

A record in the folder has the digest of each file as it was generated.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from cardless import _files

from .files import LOGGER

RECORD = ".simple_porting.json"


class Output(NamedTuple):
    source: Path
    content: bytes


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read_record(folder: Path) -> dict[str, str]:
    if not os.path.lexists(folder) or (folder.is_dir() and not any(folder.iterdir())):
        return {}
    try:
        return dict(json.loads((folder / RECORD).read_bytes()))
    except (FileNotFoundError, NotADirectoryError, TypeError, ValueError):
        raise FileExistsError(
            f"{folder} exists, and has no valid {RECORD} to show that SimplePorting made it. "
            "Move or remove it; nothing was written."
        ) from None


def _write_record(folder: Path, digests: dict[str, str]) -> None:
    content = json.dumps(digests, indent=1, sort_keys=True).encode() + b"\n"
    if _state(folder, RECORD) != _digest(content):
        _files.write(folder / RECORD, content)


def _state(folder: Path, name: str) -> str | None:
    """Returns a file's digest, None if it is absent, or "" if a link or a folder is in its way."""
    path = folder / name
    if os.path.realpath(path) != f"{os.path.realpath(folder)}/{name}":
        return ""
    try:
        return _digest(path.read_bytes())
    except FileNotFoundError:
        return None
    except (IsADirectoryError, NotADirectoryError):
        return ""


def update(folder: Path, outputs: dict[str, Output]) -> None:
    """Writes `outputs` by their paths in `folder`, or raises before it writes any."""
    recorded = _read_record(folder)
    wanted = {name: _digest(output.content) for name, output in outputs.items()}
    present = {name: _state(folder, name) for name in sorted(recorded | wanted)}
    differing = [name for name, state in present.items() if state != wanted.get(name)]
    edited = {name for name in differing if present[name] not in (None, recorded.get(name))}
    if clashes := [name for name in edited & wanted.keys() if wanted[name] != recorded.get(name)]:
        raise FileExistsError(
            f"Porting again would overwrite your changes to {', '.join(sorted(clashes))} in "
            f"{folder}. Move or remove them; nothing was written."
        )

    folder.mkdir(exist_ok=True)
    # The record is written first, so that the next run recognizes the folder if this one is
    # interrupted.
    _write_record(folder, recorded)
    for name in differing:
        path = folder / name
        if name in edited:
            LOGGER.warning("%s is kept as you changed it.", path)
        elif name in outputs:
            path.parent.mkdir(parents=True, exist_ok=True)
            _files.write(path, outputs[name].content, like=outputs[name].source)
        else:
            path.unlink()
    _write_record(folder, wanted)
