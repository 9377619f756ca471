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
    """As UTF-8. A file name in another encoding, which Python keeps as surrogates, is escaped."""
    return text.encode("utf-8", "backslashreplace")


@contextlib.contextmanager
def _naming(file: File) -> Iterator[None]:
    """An error names the user's file, and not a draft or no file at all."""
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
    """It does without `open`, which users' tests mock."""
    rest = memoryview(content)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _own_descriptor(file: File) -> int | None:
    """The descriptor that a name such as /dev/stdout stands for."""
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
    """Whether it is a device, a pipe or an open descriptor, which cannot be replaced."""
    is_special = os.path.exists(file) and not os.path.isfile(file) and not os.path.isdir(file)
    return is_special or _own_descriptor(file) is not None


def _targets(file: File, is_report: bool) -> list[str]:
    """A link stays, and its target is written. A report also has to outlive a dry run."""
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
    """A rename would replace a read-only file too, and root may write anything."""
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
    """A new file beside `target`. It is removed unless it has been renamed."""
    draft = os.path.join(os.path.dirname(target), f".cardless-{os.urandom(8).hex()}")
    with _closing(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)) as descriptor:
        try:
            _write_all(descriptor, content)
            # Some file systems report a lack of room only now.
            os.fsync(descriptor)
            yield draft
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)


def _replace(target: str, content: bytes, like: File | None) -> None:
    status = os.stat(like) if like else _status_if_replaceable(target)
    with _draft(target, content, 0o600 if status else 0o666) as draft:
        if status:
            with contextlib.suppress(OSError):  # Only root may give a file away.
                os.chown(draft, -1, status.st_gid)
                os.chown(draft, status.st_uid, -1)
            shutil.copystat(like or target, draft)
            # Or build tools and Python's bytecode cache would not notice the change.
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
    """The file keeps its permissions and, if allowed, its owner. Or it gets those of `like`."""
    _write(file, content, like, is_report=False)


def write_report(file: File, content: bytes | str) -> None:
    """As `write`, for what cardless has to tell the user. A dry run does not discard it."""
    _write(file, encoded(content) if isinstance(content, str) else content, None, is_report=True)


def export_report(file: File, export: Callable[[str], object]) -> None:
    """As `write_report`, for a function that insists on writing to a path by itself."""
    with tempfile.TemporaryDirectory(prefix="cardless-") as folder:
        draft = Path(folder, os.path.basename(file))  # The suffix may choose the format.
        export(str(draft))
        if draft.exists():
            write_report(file, draft.read_bytes())


def append_to_report(file: File, text: str) -> None:
    """Adds all of `text` to a log, or none of it."""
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
    """Raises now what `write` would raise later, as far as that can be known."""
    with _naming(file):
        if is_stream(file):
            os.stat(file)
            return
        target = os.path.realpath(file)
        _status_if_replaceable(target)
        with _draft(target, b"\n", 0o600):
            pass
