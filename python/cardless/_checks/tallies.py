"""Counts each process's launches, and keeps the errors that it has not received.

The extension stores this tally in a mapped file beside the journal, so it is up to date however the
process ends.
"""

import fcntl
import mmap
import os
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

from cardless import _files
from cardless._checks import recording

# This layout has to match the C++ struct `Tally`.
_LAYOUT = struct.Struct("qqq4072s")

_own_file: Path | None = None


class Usage(TypedDict):
    processes: int  # Only processes that used the card count.
    launches: int  # Kernels and collectives count as launches.
    transfers: int  # These are the copies between the host and a device.


def total(parts: Iterable[Usage]) -> Usage:
    listed = list(parts)
    return Usage(
        processes=sum(part["processes"] for part in listed),
        launches=sum(part["launches"] for part in listed),
        transfers=sum(part["transfers"] for part in listed),
    )


def keep() -> None:
    """Moves this process's tally beside the journal, if there is one."""
    global _own_file
    from cardless import _C

    if not recording.journal_path or not _C.is_started():
        return
    folder = Path(recording.journal_path).parent
    if _own_file and _own_file.parent == folder:
        return
    _own_file = folder / f"tally-{os.getpid()}-{os.urandom(4).hex()}"
    draft = _own_file.with_name(f"new-{_own_file.name}")
    with recording.noting_loss():
        # Writing zeros reserves the disk space. A sparse file could raise SIGBUS later.
        _files.write(draft, bytes(_LAYOUT.size))
        descriptor = os.open(draft, os.O_RDWR)
        fcntl.lockf(descriptor, fcntl.LOCK_EX)  # The lock shows that this process is alive.
        _C.keep_tally_in(mmap.mmap(descriptor, _LAYOUT.size))
        draft.rename(_own_file)


def _has_ended(descriptor: int) -> bool:
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


class Tallies:
    """Reads the tallies of all the processes that share a journal."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._of_ended = self.usage = total([])

    def take_errors(self, is_final: bool = False) -> list[str]:
        """Returns the errors of the processes that ended since the last call, and updates `usage`.

        A process that is still running may yet receive its errors, so they are left unless
        `is_final`.
        """
        errors, running = [], []
        for file in sorted(self._folder.glob("tally-*")):
            descriptor = os.open(file, os.O_RDONLY)
            try:
                is_over = file != _own_file and (is_final or _has_ended(descriptor))
                launches, transfers, hazards, text = _LAYOUT.unpack(
                    os.read(descriptor, _LAYOUT.size)
                )
            finally:
                os.close(descriptor)
            is_used = launches + transfers > 0
            usage = Usage(processes=int(is_used), launches=launches, transfers=transfers)
            if not is_over:
                running.append(usage)
                continue
            self._of_ended = total([self._of_ended, usage])
            file.unlink()
            process = f"process {file.name.split('-')[1]}"
            if text := text.partition(b"\0")[0].decode(errors="replace"):
                errors.append(f"{process} never received this error of its queued work:\n{text}")
            if hazards > 0:
                errors.append(f"{process} ended before it could record a finding of the sanitizer.")
        self.usage = total([self._of_ended, *running])
        return errors
