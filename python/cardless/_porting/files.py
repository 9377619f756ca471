"""Finding, replacing and comparing a user's files."""

import contextlib
import logging
import os
import shutil
import subprocess
import sys
import tempfile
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


def write_atomically(path: Path, content: bytes, like: Path | None = None) -> None:
    """The file is always whole. It gets the permissions and, if allowed, the owner of `like`."""
    with tempfile.TemporaryDirectory(prefix=".porting-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if like:
            status = like.stat()
            with contextlib.suppress(OSError):
                os.chown(draft, -1, status.st_gid)
                os.chown(draft, status.st_uid, -1)
            shutil.copystat(like, draft)
            # Or build tools and Python's bytecode cache would not notice the change.
            os.utime(draft)
        draft.replace(path)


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
