"""What was found in this process, and the journal that takes it to another."""

import dataclasses
import hashlib
import io
import json
import os
import sys
import threading
from pathlib import Path

from cardless._checks.findings import Finding, merge

JOURNAL_VARIABLE = "_CARDLESS_JOURNAL"
# Read once, and written without `open`, since users' tests mock both.
journal_path = os.environ.get(JOURNAL_VARIABLE)

_found: dict[str, Finding] = {}
_journaled: set[tuple[str, str]] = set()
_lock = threading.RLock()  # A hazard may be delivered in the middle of `record`.


def _key(finding: Finding) -> str:
    """What stands for it in the journal, once it is there."""
    return hashlib.blake2s(ascii(finding.message).encode(), digest_size=8).hexdigest()


def recorded() -> list[Finding]:
    with _lock:
        return merge(list(_found.values()))


def record(finding: Finding) -> bool:
    """Whether it is new."""
    with _lock:
        known = _found.setdefault(finding.message, finding)
        is_new = known is finding
        if not is_new:
            known.count += finding.count
        # At once, since a rank may be killed, and a child of multiprocessing runs no exit hook.
        if journal := journal_path:
            key = _key(finding)
            is_repeat = (journal, key) in _journaled
            entry = [key, finding.count] if is_repeat else dataclasses.asdict(finding)
            with io.FileIO(journal, "a") as file:
                file.write(json.dumps(entry).encode() + b"\n")
            _journaled.add((journal, key))
    return is_new


def announce(finding: Finding) -> None:
    """For an error that the program outlives. No warning filter can hide it, or raise it."""
    if record(finding) and not journal_path:
        print(finding, file=sys.stderr)


class Journal:
    """A file to which each process that finds it in its environment appends."""

    def __init__(self, folder: str) -> None:
        self.path = Path(folder, "findings.jsonl")
        self.path.touch()
        self._offset = 0
        self._known: dict[str, Finding] = {}

    @property
    def environment(self) -> dict[str, str]:
        return {JOURNAL_VARIABLE: str(self.path)}

    def take(self) -> list[Finding]:
        """What was found since the last call."""
        with io.BufferedReader(io.FileIO(self.path)) as file:
            file.seek(self._offset)
            whole_lines = (line for line in file if line.endswith(b"\n"))
            return merge(map(self._read, whole_lines))

    def _read(self, line: bytes) -> Finding:
        self._offset += len(line)
        entry = json.loads(line)
        if isinstance(entry, list):
            key, count = entry
            return dataclasses.replace(self._known[key], count=count)
        finding = Finding(**entry)
        self._known[_key(finding)] = finding
        return finding
