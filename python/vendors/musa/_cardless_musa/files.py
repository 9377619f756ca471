"""Walks a user's folders, and shows differences between files."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

LOGGER = logging.getLogger("cardless.porting")


def walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Works as `os.walk` in sorted order, but raises for a folder that cannot be read."""

    def fail(error: OSError) -> NoReturn:
        raise error

    for folder, folders, files in os.walk(root, onerror=fail):
        folders.sort()
        yield Path(folder), folders, sorted(files)


def unified_diff(old_path: Path, new_path: Path, new: bytes) -> bytes:
    """Returns a diff in the file's own encoding. It runs `diff`, since difflib can take minutes."""
    # In a diff's header, a name that has spaces must end with a tab.
    labels = [f"--label={path}" + "\t" * (" " in str(path)) for path in (old_path, new_path)]
    command = ["diff", "-u", *labels, str(old_path.absolute()), "-"]
    result = subprocess.run(command, input=new, capture_output=True, check=False)
    if result.returncode not in (0, 1):
        raise OSError(os.fsdecode(result.stderr).strip())
    return result.stdout


def show(diff: bytes) -> None:
    try:
        sys.stdout.buffer.write(diff)
        sys.stdout.flush()
    # The reader has gone, as with `| head`. A normal exit would try to flush again.
    except BrokenPipeError:
        os._exit(1)
