"""Findings that a project lives with: its suppressions and its baseline, in one format."""

import dataclasses
import difflib
import fnmatch
import re
from collections.abc import Collection, Iterable

from cardless._checks.findings import Finding, portable_path

MOST_BYTES = 16 << 20

_HEADER = "# Accepted findings: RULE [PATH[:LINE]] [| CODE]\n"
_ENTRY = re.compile(r"(?P<rule>[^\s|]+)(?P<place>[^|]*)(\|(?P<code>.*))?")


class BadFileError(ValueError):
    pass


def _squeezed(code: str) -> str:
    return "".join(code.split())


@dataclasses.dataclass(frozen=True)
class _Entry:
    rule: str
    path: str  # A pattern for the end of a path, or for a folder in it.
    line: int | None
    code: str

    def covers(self, finding: Finding) -> bool:
        if self.rule not in ("*", finding.rule) or self.line not in (None, finding.line):
            return False
        if self.code and not f"{self.code}#".startswith(f"{_squeezed(finding.code)}#"):
            return False
        file, path = f"/{finding.file}/".lower(), self.path.lower()
        return not path or f"/{path}/" in file or fnmatch.fnmatchcase(file, f"*/{path}/*")


def _parse(text: str, rules: Collection[str]) -> _Entry:
    match = _ENTRY.fullmatch(text)
    if match is None:
        raise ValueError("the rule's name is missing")
    rule = match["rule"].lower().replace("_", "-").removesuffix(":")
    if rule != "*" and rule not in rules:
        close = difflib.get_close_matches(rule, list(rules), n=1)
        hint = f"Is it {close[0]}?" if close else "`cardless rules` lists them."
        raise ValueError(f"there is no rule {match['rule'][:80]!r}. {hint}")
    place, *comment = re.split(r"\s#", match["place"], maxsplit=1)
    path, colon, line = (part.strip() for part in place.partition(":"))
    if colon and not (path and re.fullmatch(r"[1-9][0-9]{0,8}", line)):
        raise ValueError(f"expected PATH or PATH:LINE, but found {place.strip()[:80]!r}")
    if path.lower() in rules or re.search(r",|\.py\s", path, re.IGNORECASE):
        raise ValueError(f"expected one rule and one PATH[:LINE], but found {text[:80]!r}")
    path = path.strip("\"'").replace("\\", "/").replace("**/", "*")
    path = "" if path == "." else path.removeprefix("./").strip("/")
    code = "" if comment else _squeezed(match["code"] or "")
    return _Entry(rule, path, int(line) if colon else None, code)


def _read(file: str, rules: Collection[str]) -> list[_Entry]:
    try:
        with open(file, encoding="utf-8-sig") as stream:
            text = stream.read(MOST_BYTES + 1)
    except OSError as error:
        raise BadFileError(f"cannot read {file}: {error.strerror}") from error
    except UnicodeError as error:
        raise BadFileError(f"{file} is not UTF-8 text: {error}") from error
    if len(text) > MOST_BYTES:
        raise BadFileError(f"{file} is larger than {MOST_BYTES >> 20} MiB")
    entries = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith("#"):
            try:
                entries.append(_parse(line, rules))
            except ValueError as error:
                raise BadFileError(f"{file}, line {number}: {error}") from error
    return entries


class Accepted:
    def __init__(self, files: Iterable[str], rules: Collection[str]) -> None:
        self._entries = [entry for file in files for entry in _read(file, rules)]

    def __contains__(self, finding: Finding) -> bool:
        return any(entry.covers(finding) for entry in self._entries)


def _pattern_for(path: str) -> str:
    """With a wildcard for each character that `_parse` might not take as it is."""
    pattern = re.sub(r"[^\w ./<>-]|^ | $|(?<=\.py) ", "?", path, flags=re.IGNORECASE)
    return f"./{pattern}" if re.fullmatch(r"[\w-]+", pattern) else pattern  # Or it may be a rule.


def baseline(findings: Iterable[Finding]) -> str:
    """It names each line by its code, so that edits elsewhere in the file do not matter."""

    def entry(finding: Finding) -> str:
        path = _pattern_for(portable_path(finding.file))
        return f"{finding.rule} {path}" + (f" | {finding.code}\n" if finding.code else "\n")

    return _HEADER + "".join(sorted(set(map(entry, findings))))
