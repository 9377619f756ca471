"""Holds calls against a vendor's table of rules."""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from cardless import _C
from cardless._checks import findings, recording, sites
from cardless._checks.findings import Severity
from cardless._checks.kinds import KINDS, Kind


class Operand(NamedTuple):
    """What a rule sees of a tensor."""

    dtype: torch.dtype
    shape: list[int]
    on_device: bool
    is_contiguous: bool


@dataclasses.dataclass(frozen=True)
class Call:
    name: str  # Such as "aten::add".
    overload: str
    arguments: dict[str, Any]
    promoted: torch.dtype | None  # What a pointwise op would compute in.
    jit: bool
    chip: str  # The family's name.

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    @property
    def op(self) -> str:
        return self.name.partition("::")[2]

    @property
    def schema(self) -> torch.FunctionSchema:
        return torch._C._get_schema(self.name, self.overload)

    def operands(self, *names: str) -> Iterator[tuple[str, Operand]]:
        """The tensors on the device among these arguments, or among all."""
        for name in names or self.arguments:
            value = self.arguments.get(name)
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, Operand) and item.on_device:
                    yield name, item


def plain(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class Breach(NamedTuple):
    detail: str = ""
    # Where they depend on the call, these stand for the rule's.
    phrase: str = ""
    code: str = ""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    severity: Severity
    cause: str
    fix: str
    source: str
    # Without namespaces, each with or without an overload. None stands for every op.
    ops: str | None = None
    chips: Sequence[str] | None = None
    # What it gives, if true, is a breach or its detail.
    when: Callable[[Call], object] = lambda call: True
    # Whether `when` looks at sizes or numbers. Else it is asked once for all of them.
    is_sized: bool = False
    phrase: str = ""  # The vendor's, in which {op} is the op.
    code: str = ""  # Such as "ERR01007".
    is_fatal: bool = False  # The call cannot go on, even if findings are only reported.
    error: type[Exception] = RuntimeError
    is_on_host: bool = False  # The card waits, and runs the call on the CPU.
    narrows: bool = False  # The card computes float64 in float32.
    instead: Mapping[str, object] = dataclasses.field(default_factory=dict)  # What the card takes.

    def covers(self, op: str, overload: str) -> bool:
        return self.ops is None or is_named(op, overload, self.ops.split())


def fork_rule(card: str, source: str) -> Rule:
    return Rule(
        name="fork",
        severity="error",
        is_fatal=True,
        ops="",
        phrase=f"Cannot re-initialize {card} in forked subprocess. To use {card} with "
        "multiprocessing, you must use the 'spawn' start method",
        cause="The parent process had used the card before it forked.",
        fix='Start the child with `multiprocessing.get_context("spawn")`, or keep it to the CPU.',
        source=source,
    )


def is_named(op: str, overload: str, names: Sequence[str]) -> bool:
    """`add` names all of its overloads, those of `add_` too, and `add.Tensor` only one."""
    return any(n in names for n in (op, op.removesuffix("_"), f"{op}.{overload or 'default'}"))


class Verdict(NamedTuple):
    is_silent: bool
    is_sized: bool
    saturates: bool
    is_on_host: bool
    narrows: bool
    instead: dict[str, object]


@contextlib.contextmanager
def lifted() -> Iterator[None]:
    """For calls that the card would not make."""
    before = _C.exchange_rules_lifted(True)
    try:
        yield
    finally:
        _C.exchange_rules_lifted(before)


_judge: "Judge"


def catalogue() -> list[Rule | Kind]:
    return [*_judge.table, *KINDS.values()]


def _named(name: str) -> Rule:
    return next(rule for rule in _judge.table if rule.name == name)


def report(name: str, op: str, detail: str = "") -> None:
    """For a rule that no op breaks."""
    rule = _named(name)
    if rule.is_fatal or _C.settings().rules != "off":
        _judge.report(rule, op, Breach(detail))


def check_chip(name: str, op: str) -> None:
    """For such a rule that is broken by any call on its chips."""
    if _C.settings().chip.family.name in (_named(name).chips or ()):
        report(name, op)


class Judge:
    def __init__(
        self,
        table: Sequence[Rule],
        suffix: Callable[[str], str] = lambda code: "",
        computes: Callable[[Call], bool] = lambda call: False,
    ) -> None:
        """`suffix` spells an error code. An op that `computes` is one that can saturate."""
        self.table = table
        self._suffix = suffix
        self._computes = computes
        self._rules_for = functools.cache(self._select)
        self._warned: set[str] = set()

    def install(self) -> None:
        @sites.untraced
        def decide(*call: Any) -> Verdict:
            name, overload, arguments, promoted, jit = call
            chip = _C.settings().chip.family.name
            return self._decide(Call(name, overload, arguments, promoted, jit, chip))

        @sites.untraced
        def operand(*fields: Any) -> Operand:
            return Operand(*fields)

        global _judge
        _judge = self
        _C.set_judge(decide, operand)
        # Printing casts to float64, which the vendor patches it not to do.
        printing = torch._tensor_str
        printing._str = lifted()(printing._str)

    def _select(self, op: str, overload: str, chip: str) -> list[Rule]:
        here = (rule for rule in self.table if rule.chips is None or chip in rule.chips)
        return [rule for rule in here if rule.covers(op, overload)]

    def _decide(self, call: Call) -> Verdict:
        rules = self._rules_for(call.op, call.overload, call.chip)
        broken = []
        for rule in rules:
            if found := rule.when(call):
                detail = found if isinstance(found, str) else ""
                self.report(rule, call.op, found if isinstance(found, Breach) else Breach(detail))
                broken.append(rule)
        return Verdict(
            is_silent=not broken,
            is_sized=any(rule.is_sized for rule in rules),
            saturates=_C.settings().saturates and self._computes(call),
            is_on_host=any(rule.is_on_host for rule in broken),
            narrows=any(rule.narrows for rule in broken),
            instead={name: value for rule in broken for name, value in rule.instead.items()},
        )

    def report(self, rule: Rule, op: str, breach: Breach) -> None:
        """Raises an error, unless the program is to go on."""
        phrase = breach.phrase or rule.phrase.format(op=op)
        site = sites.current()
        finding = findings.describe(
            rule.name,
            rule.severity,
            site,
            phrase=phrase,
            cause=" ".join(filter(None, [f"{op}:", breach.detail, rule.cause])),
            fix=rule.fix,
        )
        if rule.severity == "note":
            recording.record(finding)
        elif rule.severity == "warning":
            recording.record(finding)
            # Once, as the vendor does. The other lines are among the findings.
            if (topic := phrase or finding.message) not in self._warned:
                self._warned.add(topic)
                warnings.warn_explicit(finding.message, UserWarning, site.file, site.line)
        elif not rule.is_fatal and _C.settings().rules == "report":
            recording.announce(finding)
        else:
            recording.record(finding)
            suffix = self._suffix(breach.code or rule.code)
            raise rule.error(phrase + suffix + finding.message.removeprefix(phrase))
