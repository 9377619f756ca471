"""A finding: a broken rule, and the line that broke it."""

import dataclasses
import linecache
import os
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]


class Site(NamedTuple):
    file: str
    line: int

    @property
    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f": {self.code}" if self.code else "")


UNKNOWN = Site("<unknown>", 0)


def portable_path(file: str) -> str:
    """Returns a path that is the same on any machine.

    A library's file is relative to site-packages, and the user's is relative to the working folder.
    """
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
    # A finding that involves two lines, such as a race, has the earlier one here.
    earlier_file: str | None = None
    earlier_line: int | None = None
    ranks: list[int] = dataclasses.field(default_factory=list)

    def __str__(self) -> str:
        return self.message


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
    """Builds a finding. Its message starts with the vendor's `phrase`, which users search for."""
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
