"""The way to this process's rules. They load at their first use, and not with `import torch`."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from cardless import _C
from cardless._checks import sites
from cardless._checks.kinds import KINDS, Kind

if TYPE_CHECKING:
    from cardless._checks.judge import Judge, Rule, Verdict

_load_judge: Callable[[], "Judge"]


@contextlib.contextmanager
def lifted() -> Iterator[None]:
    """Exempts this thread from the rules, for calls that the vendor's code would not make."""
    before = _C.exchange_rules_lifted(True)
    try:
        yield
    finally:
        _C.exchange_rules_lifted(before)


def install(load_judge: Callable[[], "Judge"]) -> None:
    """Has the core consult the judge that `load_judge` returns."""

    @sites.untraced
    def decide(*call: Any) -> "Verdict":
        return installed_judge().decide_for_core(*call)

    @sites.untraced
    def describe_tensor(*fields: Any) -> object:
        return installed_judge().describe_tensor(*fields)

    global _load_judge
    _load_judge = functools.cache(load_judge)
    _C.set_judge(decide, describe_tensor)


def installed_judge() -> "Judge":
    return _load_judge()


def catalogue() -> "list[Rule | Kind]":
    """Returns everything that a finding can be about. This reads all the rule files."""
    judge = installed_judge()
    from_files = judge.files.all() if judge.files else []
    return [*judge.table, *from_files, *KINDS.values()]


def _named(name: str) -> "Rule":
    return next(rule for rule in installed_judge().table if rule.name == name)


def report(name: str, op: str, detail: str = "", phrase: str = "") -> None:
    """Reports a rule that is broken by something other than an operator call."""
    from cardless._checks.judge import Breach

    rule = _named(name)
    if rule.is_fatal or _C.settings().rules != "off":
        installed_judge().report(rule, op, Breach(detail, phrase))


def check_chip(name: str, op: str) -> None:
    """Reports such a rule if the simulated chip is one of those that it lists."""
    if _C.settings().chip.family.name in (_named(name).chips or ()):
        report(name, op)
