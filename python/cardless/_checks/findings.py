"""What was found in this process, and the journal that takes it to another."""

import dataclasses
import hashlib
import io
import json
import linecache
import os
import re
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

Severity = Literal["error", "warning", "note"]
JOURNAL_VARIABLE = "_CARDLESS_JOURNAL"
# Read once, and written without `open`, since users' tests mock both.
journal_path = os.environ.get(JOURNAL_VARIABLE)


@dataclasses.dataclass(frozen=True)
class Site:
    file: str
    line: int

    @property
    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f": {self.code}" if self.code else "")


UNKNOWN = Site("<unknown>", 0)


def portable_path(file: str) -> str:
    """As on any machine: a library's from its package on, the user's from the working folder."""
    if match := re.fullmatch(r"/.*/(?:site|dist)-packages/(.+)", file):
        return match[1]
    return file.removeprefix(os.path.join(os.getcwd(), "")) or file


def current_rank() -> int | None:
    rank = os.environ.get("RANK", "")
    return int(rank) if rank.isdecimal() else None


@dataclasses.dataclass(kw_only=True)
class Finding:
    """One rule, broken in one way on one line."""

    rule: str
    severity: Severity
    message: str
    file: str
    line: int
    count: int = 1
    code: str = ""
    # The other line of a finding that has two.
    earlier_file: str | None = None
    earlier_line: int | None = None
    ranks: list[int] = dataclasses.field(default_factory=list)

    def __str__(self) -> str:
        return self.message


def _key(finding: Finding) -> str:
    """What stands for it in the journal, once it is there."""
    return hashlib.blake2s(ascii(finding.message).encode(), digest_size=8).hexdigest()


def describe(
    rule: str,
    severity: Severity,
    site: Site,
    *,
    cause: str,
    fix: str,
    phrase: str = "",
    earlier: Site | None = None,
) -> Finding:
    """The vendor's `phrase` comes first, since that is what users search for."""
    lines = [
        phrase,
        f"cardless {severity} [{rule}]: {cause}",
        f"  at {site}",
        f"  and earlier at {earlier}" if earlier else "",
        f"  Fix: {fix}",
    ]
    rank = current_rank()
    return Finding(
        rule=rule,
        severity=severity,
        message="\n".join(filter(None, lines)),
        file=site.file,
        line=site.line,
        code=site.code,
        earlier_file=earlier.file if earlier else None,
        earlier_line=earlier.line if earlier else None,
        ranks=[] if rank is None else [rank],
    )


def merge(findings: Iterable[Finding]) -> list[Finding]:
    merged: dict[str, Finding] = {}
    for finding in findings:
        total = merged.setdefault(finding.message, dataclasses.replace(finding, count=0))
        total.count += finding.count
        total.ranks = sorted({*total.ranks, *finding.ranks})
    return list(merged.values())


_found: dict[str, Finding] = {}
_journaled: set[tuple[str, str]] = set()
_lock = threading.RLock()  # A hazard may be delivered in the middle of `record`.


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
