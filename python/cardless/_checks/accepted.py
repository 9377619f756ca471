"""Reads suppression files and baselines, which list accepted findings in the same format."""

import collections
import dataclasses
import difflib
import fnmatch
import itertools
import re
from collections.abc import Collection, Iterable

from cardless._checks.findings import Finding, portable_path

MOST_BYTES = 16 << 20

HEADER = "# Accepted findings: RULE [PATH[:LINE]] [| CODE]\n"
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


class _Paths:
    """A set of path patterns, indexed so that a large baseline does not slow a lookup."""

    def __init__(self) -> None:
        self._plain: set[str] = set()
        # Baselines use the wildcard `?`, so patterns with no other wildcard are looked up in
        # `_plain` too. This maps a pattern's length to the positions at which such patterns have a
        # `?`.
        self._blanks: dict[int, set[tuple[int, ...]]] = collections.defaultdict(set)
        # The remaining patterns are indexed by a path component that has no wildcard, or by "" if
        # there is none.
        self._patterns: dict[str, set[str]] = collections.defaultdict(set)

    def add(self, path: str) -> None:
        self._plain.add(path)
        if "*" in path or "[" in path:
            names = path.partition("[")[0].split("/")[: -1 if "[" in path else None]
            literal = [name for name in names if "*" not in name and "?" not in name]
            self._patterns[literal[-1] if literal else ""].add(path)
        elif "?" in path:
            self._blanks[len(path)].add(tuple(i for i, c in enumerate(path) if c == "?"))

    def covers(self, file: str) -> bool:
        """Returns whether a pattern matches a run of whole path components in `file`."""
        if "" in self._plain:
            return True
        names = file.split("/")
        for start, end in itertools.combinations(range(len(names) + 1), 2):
            part = "/".join(names[start:end])
            spellings = (_blanked(part, blanks) for blanks in self._blanks.get(len(part), ()))
            if part in self._plain or not self._plain.isdisjoint(spellings):
                return True
        patterns = (each for name in {"", *names} for each in self._patterns.get(name, ()))
        return any(fnmatch.fnmatchcase(f"/{file}/", f"*/{each}/*") for each in patterns)


def _blanked(text: str, blanks: Collection[int]) -> str:
    return "".join("?" if i in blanks else character for i, character in enumerate(text))


def _codes(entry: _Entry) -> list[str | None]:
    """Returns the lines of code that `entry` matches, where None matches any line.

    Any `#` in the entry may start a comment or be part of the code, so both readings are returned.
    """
    if not entry.code:
        return [None]
    return [entry.code, *(entry.code[: mark.start()] for mark in re.finditer("#", entry.code))]


class Accepted:
    def __init__(self, files: Iterable[str], rules: Collection[str]) -> None:
        # The key is the rule, the line number and the line's code.
        self._paths: dict[tuple[str, int | None, str | None], _Paths] = {}
        for entry in (entry for file in files for entry in _read(file, rules)):
            for code in _codes(entry):
                key = entry.rule, entry.line, code
                self._paths.setdefault(key, _Paths()).add(entry.path.lower())

    def __bool__(self) -> bool:
        return bool(self._paths)

    def __contains__(self, finding: Finding) -> bool:
        rules, lines = (finding.rule, "*"), (finding.line, None)
        keys = itertools.product(rules, lines, (_squeezed(finding.code), None))
        file = finding.file.lower()
        if any(self._paths[key].covers(file) for key in keys if key in self._paths):
            return True
        # The library that is at fault may have only the finding's earlier line.
        whole = (self._paths.get((rule, None, None)) for rule in rules)
        library = (finding.library or "").lower()
        return bool(library) and any(paths.covers(library) for paths in whole if paths)


def _pattern_for(path: str) -> str:
    """Returns `path` with a `?` for each character that `_parse` could misread."""
    pattern = re.sub(r"[^\w ./<>-]|^ | $|(?<=\.py) ", "?", path, flags=re.IGNORECASE)
    # The prefix keeps a bare word from being read as a rule's name.
    return f"./{pattern}" if re.fullmatch(r"[\w-]+", pattern) else pattern


def baseline(findings: Iterable[Finding]) -> str:
    """Returns the text of a baseline.

    It identifies each line by its code and not by its number, so that edits elsewhere in the file
    do not matter.
    """

    def entry(finding: Finding) -> str:
        path = _pattern_for(portable_path(finding.file))
        return f"{finding.rule} {path}" + (f" | {finding.code}\n" if finding.code else "\n")

    return HEADER + "".join(sorted(set(map(entry, findings))))
