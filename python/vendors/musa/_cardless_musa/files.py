"""Finding and comparing a user's files."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

LOGGER = logging.getLogger("cardless.porting")


def walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """`os.walk` in a fixed order. A folder that cannot be read is an error, not empty."""

    def fail(error: OSError) -> NoReturn:
        raise error

    for folder, folders, files in os.walk(root, onerror=fail):
        folders.sort()
        yield Path(folder), folders, sorted(files)


def unified_diff(old_path: Path, new_path: Path, new: bytes) -> bytes:
    """In the file's own encoding and line ends. difflib takes minutes on a large file."""
    # A tab ends a name that has spaces.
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
    except BrokenPipeError:  # As under `| head`. Python would flush again when it exits.
        os._exit(1)
