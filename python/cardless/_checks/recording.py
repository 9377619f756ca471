"""What was found in this process, and the journal that takes it to another."""

import contextlib
import dataclasses
import hashlib
import io
import json
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from cardless import _dry_run, _files
from cardless._checks.findings import Finding, merge
from cardless._outputs import OutputError

JOURNAL_VARIABLE = "_CARDLESS_JOURNAL"
# Read once, and written without `open`, since users' tests mock both.
journal_path = os.environ.get(JOURNAL_VARIABLE)

# An empty file beside the journal, which is there as long as nothing has been lost.
_INTACT = "intact"

_found: dict[str, Finding] = {}
_journaled: set[tuple[str, str]] = set()
_lost: set[tuple[str, str]] = set()
lock = threading.RLock()  # A hazard may be delivered in the middle of `record`.
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def _key(finding: Finding) -> str:
    """What stands for it in the journal, once it is there."""
    return hashlib.blake2s(ascii(finding.message).encode(), digest_size=8).hexdigest()


def recorded() -> list[Finding]:
    with lock:
        return merge(list(_found.values()))


@contextlib.contextmanager
def noting_loss() -> Iterator[None]:
    """If a file beside the journal cannot be written, the program goes on, but the run fails."""
    try:
        yield
    except OSError as error:
        # Removing a file needs neither room on the disk nor a descriptor.
        with contextlib.suppress(FileNotFoundError):
            os.unlink(Path(journal_path or "").with_name(_INTACT))
        print(f"cardless: cannot record this process's results: {error.strerror}", file=sys.stderr)


def record(finding: Finding) -> bool:
    """Whether it is new."""
    with lock:
        known = _found.setdefault(finding.message, finding)
        is_new = known is finding
        if not is_new:
            known.count += finding.count
        # At once, since a rank may be killed, and a child of multiprocessing runs no exit hook.
        if journal := journal_path:
            _add_to_journal(journal, finding)
    return is_new


def _add_to_journal(journal: str, finding: Finding) -> None:
    key = journal, _key(finding)
    if key in _lost:
        return
    entry = [key[1], finding.count] if key in _journaled else dataclasses.asdict(finding)
    with noting_loss():
        _files.append_to_report(journal, json.dumps(entry) + "\n")
        _journaled.add(key)
        return
    _lost.add(key)
    print(finding, file=sys.stderr)


def announce(finding: Finding) -> None:
    """For an error that the program outlives. No warning filter can hide it, or raise it."""
    if record(finding) and not journal_path:
        print(finding, file=sys.stderr)


class Journal:
    """A file to which each process that finds it in its environment appends.

    It has a temporary folder, in which those processes also leave their tallies and totals.
    """

    def __init__(self) -> None:
        try:
            self._parent = tempfile.gettempdir()
            # The processes of a dry run have to write to the real folder.
            parent = _dry_run.outside_layer(self._parent)
            self.folder = Path(tempfile.mkdtemp(prefix="cardless-", dir=parent))
            self.path = self.folder / "findings.jsonl"
            self.path.touch()
            (self.folder / _INTACT).touch()
        except OSError as error:
            raise OutputError(
                f"cannot make a temporary folder: {error.strerror}. TMPDIR chooses its place."
            ) from error
        self._offset = 0
        self._known: dict[str, Finding] = {}
        self._is_damaged = False

    def remove(self) -> None:
        """By paths, since `shutil.rmtree` uses descriptors, which a dry run would redirect."""
        with contextlib.suppress(OSError):
            for file in self.folder.iterdir():
                file.unlink()
            self.folder.rmdir()

    @property
    def environment(self) -> dict[str, str]:
        return {JOURNAL_VARIABLE: str(self.path)}

    def losses(self) -> list[str]:
        """Says so if anything could not be recorded."""
        if not self._is_damaged and (self.folder / _INTACT).exists():
            return []
        return [
            f"findings may have been lost, since their journal in {self._parent} could not be "
            "written or was removed. Is that disk full? TMPDIR chooses another."
        ]

    def take(self) -> list[Finding]:
        """What was found since the last call."""
        if not self.path.is_file():
            self._is_damaged = True
            return []
        with io.BufferedReader(io.FileIO(self.path)) as file:
            file.seek(self._offset)
            whole_lines = (line for line in file if line.endswith(b"\n"))
            return merge(filter(None, map(self._read, whole_lines)))

    def _read(self, line: bytes) -> Finding | None:
        self._offset += len(line)
        try:
            entry = json.loads(line)
            if isinstance(entry, list):
                key, count = entry
                return dataclasses.replace(self._known[key], count=count)
        except (KeyError, ValueError):  # A write that was cut short has spoilt a line.
            self._is_damaged = True
            return None
        finding = Finding(**entry)
        self._known[_key(finding)] = finding
        return finding
