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
    library: str | None = None  # The installed package that has the file.
    caller: "Site | None" = None  # The user's own line that led into that package.

    @property
    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f": {self.code}" if self.code else "")


UNKNOWN = Site("<unknown>", 0)
_ADVICE = (
    "  The fault is in {library}. If none of your settings or inputs avoids it, accept it with "
    "the suppression `{rule} {library}`."
)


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
    # A finding that arises wholly in an installed package has its name here, and the user's line
    # that led there.
    library: str | None = None
    caller_file: str | None = None
    caller_line: int | None = None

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
    blames_earlier: bool = False,
) -> Finding:
    """Builds a finding. Its message starts with the vendor's `phrase`, which users search for.

    With `blames_earlier` the fault is the earlier line's alone, and `site` only revealed it.
    """
    library = site.library if earlier is None or earlier.library else None
    if earlier and blames_earlier:
        library = earlier.library
    caller = site.caller
    lines = [
        phrase,
        f"cardless {severity} [{rule}]: {cause}",
        f"  at {site}",
        f"  called at {caller}" if caller else "",
        f"  and earlier at {earlier}" if earlier else "",
        f"  Fix: {fix}",
        _ADVICE.format(rule=rule, library=library) if library else "",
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
        library=library,
        caller_file=caller.file if caller else None,
        caller_line=caller.line if caller else None,
    )


def merge(findings: Iterable[Finding]) -> list[Finding]:
    merged: dict[str, Finding] = {}
    for finding in findings:
        total = merged.setdefault(finding.message, dataclasses.replace(finding, count=0))
        total.count += finding.count
        total.ranks = sorted({*total.ranks, *finding.ranks})
    return list(merged.values())
