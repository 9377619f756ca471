"""Writes files whole or not at all. Every file that cardless writes goes through here."""

import contextlib
import errno
import functools
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from cardless import _dry_run

File = str | os.PathLike[str]

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MOST_LINKS = 40


def is_lack_of_room(error: BaseException | None) -> bool:
    return isinstance(error, OSError) and error.errno in NO_ROOM


def encoded(text: str) -> bytes:
    """Encodes as UTF-8, escaping the surrogates that stand for a file name's undecodable bytes."""
    return text.encode("utf-8", "backslashreplace")


@contextlib.contextmanager
def _naming(file: File) -> Iterator[None]:
    """Makes an OSError name the user's file, instead of a temporary file or none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(file)) from None


@contextlib.contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _write_all(descriptor: int, content: bytes) -> None:
    """Writes all of `content` without the built-in `open`, which users' tests mock."""
    rest = memoryview(content)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _own_descriptor(file: File) -> int | None:
    """Returns the descriptor that a path such as /dev/stdout stands for, if any."""
    path = os.fspath(file)
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        if re.fullmatch("[0-9]+", name) and os.path.realpath(folder) == f"/proc/{os.getpid()}/fd":
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def is_stream(file: File) -> bool:
    """Returns whether `file` is a device, a pipe or a descriptor, which cannot be replaced."""
    is_special = os.path.exists(file) and not os.path.isfile(file) and not os.path.isdir(file)
    return is_special or _own_descriptor(file) is not None


def _targets(file: File, is_report: bool) -> list[str]:
    """Returns the paths to write, after following links.

    In a dry run a report is written both in the layer and outside it, so that it outlives the run.
    """
    if os.fspath(file).startswith(_dry_run.BYPASS + "/"):
        return [os.fspath(file)]
    target = os.path.realpath(file)
    if not (is_report and _dry_run.is_in_layer() and os.path.isdir(os.path.dirname(target))):
        return [target]
    return [target, _outside_dry_run(target)]


@functools.cache
def _outside_dry_run(target: str) -> str:
    """Where a dry run keeps a report for good.

    It must not make the program's folders real, since a real run may resume from `checkpoint-500`
    by that name alone.
    """
    path = Path(target)
    existing = next(p for p in path.parents if os.path.isdir(_dry_run.outside_layer(p)))
    if existing != path.parent:
        path = existing / "dry-run-reports" / path.relative_to(existing)
        os.makedirs(_dry_run.outside_layer(path.parent), exist_ok=True)
        print(f"cardless: this dry run keeps {target} as {path}", file=sys.stderr)
    return _dry_run.outside_layer(path)


def _status_if_replaceable(target: str) -> os.stat_result | None:
    """Returns the file's status, or raises if it must not be replaced.

    The mode is checked here because a rename would replace a read-only file, and root may write to
    any.
    """
    try:
        status = os.stat(target)
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not (status.st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "It is read-only")
    return status


@contextlib.contextmanager
def _draft(target: str, content: bytes, mode: int) -> Iterator[str]:
    """Yields a new file beside `target`, and afterwards removes it unless it was renamed."""
    draft = os.path.join(os.path.dirname(target), f".cardless-{os.urandom(8).hex()}")
    with _closing(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)) as descriptor:
        try:
            _write_all(descriptor, content)
            # Some file systems report a full disk only at fsync.
            os.fsync(descriptor)
            yield draft
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)


def _replace(target: str, content: bytes, like: File | None) -> None:
    status = os.stat(like) if like else _status_if_replaceable(target)
    with _draft(target, content, 0o600 if status else 0o666) as draft:
        if status:
            with contextlib.suppress(OSError):  # Only root may change a file's owner.
                os.chown(draft, -1, status.st_gid)
                os.chown(draft, status.st_uid, -1)
            shutil.copystat(like or target, draft)
            # Without a new time, build tools and Python's bytecode cache would miss the change.
            os.utime(draft)
        os.replace(draft, target)


def _write(file: File, content: bytes, like: File | None, is_report: bool) -> None:
    with _naming(file):
        if not is_stream(file):
            for target in _targets(file, is_report):
                _replace(target, content, like)
        elif (descriptor := _own_descriptor(file)) is not None:
            _write_all(descriptor, content)
        else:
            with _closing(os.open(file, os.O_WRONLY)) as descriptor:
                _write_all(descriptor, content)


def write(file: File, content: bytes, like: File | None = None) -> None:
    """Replaces a file atomically.

    It keeps its permissions and, where allowed, its owner, or takes those of the file `like`.
    """
    _write(file, content, like, is_report=False)


def write_report(file: File, content: bytes | str) -> None:
    """Writes a report for the user as `write` does, but a dry run does not discard it."""
    _write(file, encoded(content) if isinstance(content, str) else content, None, is_report=True)


def export_report(file: File, export: Callable[[str], object]) -> None:
    """Writes a report through `export`, a function that can only write to a path."""
    with tempfile.TemporaryDirectory(prefix="cardless-") as folder:
        draft = Path(folder, os.path.basename(file))  # The file's suffix may choose the format.
        export(str(draft))
        if draft.exists():
            write_report(file, draft.read_bytes())


def append_to_report(file: File, text: str) -> None:
    """Appends all of `text` to a log, or none of it."""
    with _naming(file):
        for target in _targets(file, is_report=True):
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
            with _closing(os.open(target, flags, 0o666)) as descriptor:
                before = os.fstat(descriptor).st_size
                try:
                    _write_all(descriptor, encoded(text))
                except OSError:
                    with contextlib.suppress(OSError):
                        os.ftruncate(descriptor, before)
                    raise


def check_writable(file: File) -> None:
    """Raises now the error that `write` would raise later, as far as that can be known."""
    with _naming(file):
        if is_stream(file):
            os.stat(file)
            return
        target = os.path.realpath(file)
        _status_if_replaceable(target)
        with _draft(target, b"\n", 0o600):
            pass
