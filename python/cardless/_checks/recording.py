"""Records this process's findings, and passes them to the supervising process in a journal."""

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
# Users' tests mock `os.environ` and `open`, so the path is read once and written without `open`.
journal_path = os.environ.get(JOURNAL_VARIABLE)

# An empty file of this name lies beside the journal until a process fails to record something.
_INTACT = "intact"

_found: dict[str, Finding] = {}
_journaled: set[tuple[str, str]] = set()
_lost: set[tuple[str, str]] = set()
# This lock guards the three collections above and appends to the journal. It is reentrant, because
# a hazard may be delivered in the middle of `record`.
lock = threading.RLock()
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def _key(finding: Finding) -> str:
    """Returns the short key under which repeats of a finding are written to the journal."""
    return hashlib.blake2s(ascii(finding.message).encode(), digest_size=8).hexdigest()


def recorded() -> list[Finding]:
    with lock:
        return merge(list(_found.values()))


@contextlib.contextmanager
def noting_loss() -> Iterator[None]:
    """Catches a failed write to the journal's folder. The program goes on, but the run fails."""
    try:
        yield
    except OSError as error:
        # Removing a file needs neither room on the disk nor a descriptor.
        with contextlib.suppress(FileNotFoundError):
            os.unlink(Path(journal_path or "").with_name(_INTACT))
        print(f"cardless: cannot record this process's results: {error.strerror}", file=sys.stderr)


def record(finding: Finding) -> bool:
    """Records a finding, and returns whether it is new."""
    with lock:
        known = _found.setdefault(finding.message, finding)
        is_new = known is finding
        if not is_new:
            known.count += finding.count
        # The write cannot wait: a rank may be killed, and a child of multiprocessing runs no exit
        # hook.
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
    """Records an error that does not stop the program, and prints it if there is no journal.

    It is not a Python warning, so no filter can hide it or raise it.
    """
    if record(finding) and not journal_path:
        print(finding, file=sys.stderr)


class Journal:
    """A file of findings. Each process that has its path in the environment appends to it.

    It lies in a temporary folder, in which those processes also leave their tallies and totals.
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
        """Removes the folder by paths.

        `shutil.rmtree` uses descriptors, which a dry run redirects.
        """
        with contextlib.suppress(OSError):
            for file in self.folder.iterdir():
                file.unlink()
            self.folder.rmdir()

    @property
    def environment(self) -> dict[str, str]:
        return {JOURNAL_VARIABLE: str(self.path)}

    def losses(self) -> list[str]:
        """Returns a message if any finding could not be recorded, and otherwise nothing."""
        if not self._is_damaged and (self.folder / _INTACT).exists():
            return []
        return [
            f"findings may have been lost, since their journal in {self._parent} could not be "
            "written or was removed. Is that disk full? TMPDIR chooses another."
        ]

    def take(self) -> list[Finding]:
        """Returns the findings that were appended since the last call."""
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
        except (KeyError, ValueError):  # A write that was cut short has corrupted this line.
            self._is_damaged = True
            return None
        finding = Finding(**entry)
        self._known[_key(finding)] = finding
        return finding
