"""Finds the rule files that are installed beside a vendor's plugins, and loads them on demand."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cardless._checks.judge import Rule


class Dialect(NamedTuple):
    """The names that one vendor's rule files can use."""

    chips: Collection[str]  # The chip families.
    # An entry's `rule` can name one of these, to take a wording that several operators share.
    shared: Sequence[Rule] = ()
    functions: Mapping[str, Callable[..., object]] = {}  # Expressions can call these.


class RuleFiles:
    """The rules of a vendor's own operators. Nothing is read until one of those is called."""

    def __init__(self, folder: Path, namespaces: Collection[str], dialect: Dialect) -> None:
        """The files under `folder` apply to the operators in `namespaces`."""
        self.folder = folder
        self.namespaces = namespaces
        self._dialect = dialect
        self.read = functools.cache(self._read)

    @functools.cached_property
    def texts(self) -> dict[Path, str]:
        files = sorted(self.folder.glob("**/*.yaml"))
        return {file: file.read_text("utf-8", errors="replace") for file in files}

    def _read(self, file: Path) -> list[Rule]:
        # Importing PyYAML takes longer than all the rest, and most programs never need it.
        from cardless._checks import rule_entries

        return rule_entries.parse(file, self.texts[file], self._dialect)

    def all(self) -> list[Rule]:
        return [rule for file in self.texts for rule in self.read(file)]

    def covering(self, name: str, overload: str) -> list[Rule]:
        """Returns the rules for one overload of an operator such as "npu::npu_swiglu".

        They are found by the operator's name and not through its plugin, so that they also hold
        when a user's plugin serves it. Only the files that mention the name are parsed.
        """
        namespace, _, op = name.partition("::")
        if namespace not in self.namespaces:
            return []
        files = [file for file, text in self.texts.items() if op.removesuffix("_") in text]
        return [rule for file in files for rule in self.read(file) if rule.covers(op, overload)]
