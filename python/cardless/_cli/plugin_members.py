"""Finds members of a plugin's structs whose names are misspellings of names that the SDK reads.

The SDK has a default for most members, so such a plugin would build, and compute something else.
A member counts as misspelt only if nothing uses it, which distinguishes it from a helper. The
names that the SDK reads are found in its headers, as `Op::NAME`, so a new one needs no entry here.
"""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_LINE_MARKER = re.compile(r'^# (\d+) "(.*)"((?: \d)*)$', re.MULTILINE)
_TOKEN = re.compile(
    r"""R"([^(\s]*)\(.*?\)\1" | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'
    | \d[\w'.]* | \w+ | :: | -> | \S""",
    re.VERBOSE | re.DOTALL,
)
_READ_MEMBER = re.compile(r"\bOp::(?:template )?(\w+)")
_SYSTEM_HEADER_FLAG = "3"
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_NOT_NAMES = {"decltype", "noexcept", "requires", "alignas", "sizeof", "__attribute__"}
_NOT_MEMBERS = {
    "using",
    "typedef",
    "friend",
    "static_assert",
    "operator",
    "struct",
    "class",
    "enum",
}


class _Token(NamedTuple):
    text: str
    place: str  # This is FILE:LINE, or empty for a token of the SDK.


@dataclasses.dataclass(eq=False)
class _Struct:
    name: str
    bases: list[str]  # This has every word after the colon, including template arguments.
    body: range
    members: dict[int, str]  # The key is the index of the token that declares the name.


def _tokens(preprocessed: str, sdk: Path) -> Iterator[_Token]:
    parts = _LINE_MARKER.split(preprocessed)
    for first, file, flags, text in zip(*(parts[i::4] for i in range(1, 5)), strict=True):
        if _SYSTEM_HEADER_FLAG in flags:
            continue
        is_sdks = file.startswith(str(sdk))
        line, counted = int(first) - 1, 0
        for match in _TOKEN.finditer(text):
            line += text.count("\n", counted, match.start())
            counted = match.start()
            yield _Token(match[0], "" if is_sdks else f"{file}:{line}")


def _end_of(words: list[str], start: int) -> int:
    """Returns the index of the bracket that closes the one at `start`."""
    opener, depth = words[start], 0
    closer = _CLOSERS.get(opener, ">")
    for index in range(start, len(words)):
        depth += (words[index] == opener) - (words[index] == closer)
        if depth == 0:
            return index
    return len(words)


def _members(words: list[str], body: range) -> Iterator[int]:
    """Yields the index of the name of each function and each static constant in `body`."""
    index, before, is_named = body.start, set[str](), False
    while index < body.stop:
        word, name = words[index], words[index - 1]
        if word == "<" and name == "template":
            index = _end_of(words, index)
        elif (
            word in ("(", "{", "=")
            and not is_named
            and name.isidentifier()
            and name not in _NOT_NAMES
        ):
            is_named = True
            if (word == "(" or "static" in before) and not before & _NOT_MEMBERS:
                yield index - 1
        elif word == "," and "(" not in before:  # Another constant of the same type follows.
            is_named = False
        before.add(word)
        if word in _CLOSERS:
            index = _end_of(words, index)
        if word in (";", "{"):
            before, is_named = set(), False
        index += 1


def _structs(words: list[str]) -> Iterator[_Struct]:
    for index, word in enumerate(words[:-2]):
        if word not in ("struct", "class") or words[index + 2] not in ("{", ":", "final"):
            continue
        start = next((at for at in range(index, len(words)) if words[at] == "{"), len(words) - 1)
        body = range(start + 1, _end_of(words, start))
        members = {at: words[at] for at in _members(words, body)}
        yield _Struct(words[index + 1], words[index + 2 : start], body, members)


def _distance(a: str, b: str) -> int:
    """Returns the edit distance, in which swapping two adjacent letters counts as one edit."""
    rows = [list(range(len(b) + 1))]
    for i in range(1, len(a) + 1):
        row = [i]
        for j in range(1, len(b) + 1):
            best = min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (a[i - 1] != b[j - 1]))
            if i > 1 and j > 1 and a[i - 2 : i] == b[j - 2 : j][::-1]:
                best = min(best, rows[-2][j - 2] + 1)
            row.append(best)
        rows.append(row)
    return rows[-1][-1]


def _resembles(name: str, wanted: str) -> bool:
    """Returns whether the names are close, ignoring case, underscores and a constant's k."""
    written, stem = name.replace("_", "").lower(), re.sub("^k", "", wanted).lower()
    allowed = 1 if len(stem) < 7 else 2
    return any(_distance(each, stem) <= allowed for each in (written, written.removeprefix("k")))


class _Source:
    def __init__(self, preprocessed: str, sdk: Path) -> None:
        self.tokens = list(_tokens(preprocessed, sdk))
        self._words = [token.text for token in self.tokens]
        self.structs = list(_structs(self._words))
        self._declarations = {at for struct in self.structs for at in struct.members}

    def ancestry(self, struct: _Struct) -> list[_Struct]:
        """Returns the struct and every struct that it derives from."""
        found = [struct]
        for each in found:
            found += [s for s in self.structs if s.name in each.bases and s not in found]
        return found

    def descendants(self, struct: _Struct) -> list[_Struct]:
        """Returns the struct and every struct that derives from it."""
        return [other for other in self.structs if struct in self.ancestry(other)]

    def is_used(self, struct: _Struct, name: str) -> bool:
        scopes = [each.body for each in self.descendants(struct)]
        return any(
            token.text == name
            and token.place
            and at not in self._declarations
            and (
                self._words[at - 1] in ("::", ".", "->", "template")
                or any(at in scope for scope in scopes)
            )
            for at, token in enumerate(self.tokens)
        )

    def readable(self, struct: _Struct, read_by_header: dict[str, set[str]]) -> set[str]:
        """Returns the names that the SDK could read from `struct`: none, if it is a helper."""
        relatives = [each for child in self.descendants(struct) for each in self.ancestry(child)]
        names = {name for each in relatives for name in each.members.values()}
        readable: set[str] = set()
        for read in read_by_header.values():
            others = [other for other in read_by_header.values() if not other <= read]
            if names & read.difference(*others):
                readable |= read | read_by_header["export.h"]
        if not readable and struct.bases:  # Its base is an alias, such as OnFloats.
            readable = readable.union(*read_by_header.values())
        return readable


def misspellings(preprocessed: str, sdk: Path) -> Iterator[str]:
    """Yields a message for each misspelt member in a plugin's preprocessed source."""
    headers = sdk / "core" / "plugin"
    read_by_header = {
        str(header.relative_to(headers)): set(_READ_MEMBER.findall(header.read_text("utf-8")))
        for header in headers.rglob("*.h")
    }
    known = set[str]().union(*read_by_header.values())
    source = _Source(preprocessed, sdk)
    for struct in source.structs:
        for at, name in struct.members.items():
            if name in known or name == struct.name or not (place := source.tokens[at].place):
                continue
            similar = {wanted for wanted in known if _resembles(name, wanted)}
            similar -= set(struct.members.values())
            if similar and not source.is_used(struct, name):
                for wanted in sorted(similar & source.readable(struct, read_by_header))[:1]:
                    yield (
                        f"{place}: nothing uses {struct.name}::{name}. Is it {wanted}, which the "
                        "SDK reads? If not, rename or remove it."
                    )
