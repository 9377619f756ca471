"""Applies porting rules to C++ source. It works on bytes, so the encoding is kept."""

import codecs
import os
import re
from collections.abc import Collection

from . import cpp_names
from .files import LOGGER

Rules = dict[bytes, bytes]

_QUOTED_INCLUDE = re.compile(rb'\s*#\s*include\s*"(?:[^"]*/)?([^"]+)"')


class Rewriter:
    """Rewrites source by the user's `rules` and the default ones.

    `defaults` replaces the built-in rules, and an include of one of `own_files` keeps its name.
    """

    def __init__(self, rules: Rules, defaults: Rules | None, own_files: Collection[str]) -> None:
        self._rules, self._defaults = rules, defaults
        self._own_files = set(map(os.fsencode, own_files))
        for old, new in rules.items():
            if (default := self._defaults_for(old).get(old, new)) != new:
                LOGGER.warning(
                    "The default rule for %r, which gives %r, wins over yours. "
                    "Use a longer key, or drop the default mapping.",
                    *(old.decode(), default.decode()),
                )

    def _defaults_for(self, line: bytes) -> Rules:
        if self._defaults is not None:
            return {old: new for old, new in self._defaults.items() if old in line}
        include = _QUOTED_INCLUDE.match(line)
        return {} if include and include[1] in self._own_files else cpp_names.rules_for(line)

    def _rewrite_line(self, line: bytes) -> bytes:
        # Comment lines are skipped, and so are CUB's headers, whose names are the same in MUSA.
        if line.removeprefix(codecs.BOM_UTF8).startswith((b"/", b"*")) or b"cub/" in line:
            return line
        rules = self._rules | self._defaults_for(line)
        for old in sorted(rules, key=len, reverse=True):
            line = line.replace(old, rules[old])
        return line

    def rewrite(self, source: bytes) -> bytes:
        return b"".join(map(self._rewrite_line, source.splitlines(keepends=True)))
