"""Checks operator calls against a vendor's rules, and reports each broken rule as a finding."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from cardless import _C
from cardless._checks import findings, recording, sites
from cardless._checks.call_facts import CallFacts, TensorFacts
from cardless._checks.findings import Severity

if TYPE_CHECKING:
    from cardless._checks.rule_files import RuleFiles


# This value in `instead` has the operator read a view of an internal format as the card's tiles.
AS_TILES = ...


class Breach(NamedTuple):
    """How one call breaks a rule."""

    detail: str = ""
    # These replace the rule's own `phrase` and `code` where the vendor's depend on the call.
    phrase: str = ""
    code: str = ""
    instead: Mapping[str, object] = {}  # This adds to the rule's own `instead`.
    # For the index of a result, the dtype that it is cast to or the name of its internal format.
    results: Mapping[int, torch.dtype | str] = {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rule:
    """One thing that the card refuses, ignores or does differently from the plugins."""

    name: str
    severity: Severity
    cause: str
    fix: str
    source: str
    # Operator names without their namespace, separated by spaces. None matches every operator.
    ops: str | None = None
    place: str = ""  # Where a rule applies whose `ops` is empty, for the list of rules.
    chips: Sequence[str] | None = None  # None matches every chip family.
    # Returns something true if the call breaks the rule. That may be a Breach, or its detail.
    when: Callable[[CallFacts], object] = lambda call: True
    phrase: str = ""  # The vendor's own message. `{op}` is replaced by the operator's name.
    code: str = ""  # The vendor's error code, such as "ERR01007".
    is_fatal: bool = False  # The call cannot go on, so it raises even under CARDLESS_RULES=report.
    error: type[Exception] = RuntimeError
    is_on_host: bool = False  # The card waits for the stream, and runs the call on the CPU.
    narrows: bool = False  # The card computes float64 in float32.
    # A rule that is not reported only changes the call, and gives no finding.
    is_reported: bool = True
    # The arguments that the card substitutes for those of the call. A tensor, or a list of them,
    # can be given a dtype to be cast to, or AS_TILES.
    instead: Mapping[str, object] = dataclasses.field(default_factory=dict)
    # A rule from a rule file also has a summary of its constraints, and the arguments they read.
    limits: str = ""
    arguments: frozenset[str] = frozenset()

    def covers(self, op: str, overload: str) -> bool:
        return self.ops is None or is_named(op, overload, self.ops.split())

    @property
    def effect(self) -> str:
        """The word with which the lists of rules say what breaking this one leads to."""
        return self.severity if self.is_reported else "silent"

    def holds_on(self, chip: str) -> bool:
        return self.chips is None or chip in self.chips


# An entry of a rule file is reported under this rule unless it names another.
OPERATOR_LIMIT = Rule(
    name="operator-limit",
    severity="error",
    cause="The card's operator refuses this.",
    fix="Stay within the operator's limits, which `cardless rules` lists, or compose the "
    "computation from PyTorch's ops.",
    source="",
)


def difference(*, name: str, cause: str, fix: str = "None is needed.", **fields: Any) -> Rule:
    """Returns a rule for a call that the card accepts or computes differently, without a word."""
    return Rule(name=name, severity="note", is_reported=False, cause=cause, fix=fix, **fields)


def fork_rule(source: str) -> Rule:
    """Returns the rule against using the card in a forked child. The core words its phrase."""
    return Rule(
        name="fork",
        severity="error",
        is_fatal=True,
        ops="",
        place="Any use of the card",
        cause="The parent process had used the card before it forked.",
        fix='Start the child with `multiprocessing.get_context("spawn")`, or keep it to the CPU.',
        source=source,
    )


def host_tensor_rule(source: str) -> Rule:
    """Returns the rule against giving a Triton kernel a tensor that is not on the card."""
    return Rule(
        name="triton-host-tensor",
        severity="error",
        is_fatal=True,
        error=ValueError,
        ops="",
        place="A Triton launch",
        phrase="Pointer argument cannot be accessed from Triton (cpu tensor?)",
        cause="A Triton kernel can reach only the current device's memory and pinned memory.",
        fix="Move the tensor to the device first, or make its device the current one.",
        source=source,
    )


def is_named(op: str, overload: str, names: Sequence[str]) -> bool:
    """The name `add` matches all overloads of `add` and `add_`, and `add.Tensor` only that one."""
    return any(n in names for n in (op, op.removesuffix("_"), f"{op}.{overload or 'default'}"))


class Verdict(NamedTuple):
    """The answer to the core about one call. core/aten/rules/rules.h documents the fields."""

    is_cacheable: bool
    is_sized: bool
    saturates: bool
    is_on_host: bool
    narrows: bool
    instead: dict[str, object]
    results: dict[int, torch.dtype | str]


class Judge:
    """A vendor's rules, in the form that the core consults before it runs an operator."""

    def __init__(
        self,
        table: Sequence[Rule],
        suffix: Callable[[str], str] = lambda code: "",
        computes: Callable[[CallFacts], bool] = lambda call: False,
        files: "RuleFiles | None" = None,
    ) -> None:
        """`table` holds the rules that are written in Python, and `files` those kept as data.

        `suffix` turns an error code into the line that ends the vendor's message. `computes`
        says whether a call does arithmetic, so that its results can saturate.
        """
        self.table = table
        self.files = files
        self._suffix = suffix
        self._computes = computes
        self._rules_for = functools.cache(self._select)
        self._warned: set[str] = set()

    def describe_tensor(self, *fields: Any) -> TensorFacts:
        return TensorFacts(*fields)

    def decide_for_core(self, *call: Any) -> Verdict:
        name, overload, arguments, promoted, jit, *circumstances = call
        chip = _C.settings().chip.family.name
        return self.decide(
            CallFacts(name, overload, arguments, promoted, jit, chip, *circumstances)
        )

    def _select(self, name: str, overload: str, chip: str) -> list[Rule]:
        op = name.partition("::")[2]
        from_files = self.files.covering(name, overload) if self.files else []
        rules = [*from_files, *(rule for rule in self.table if rule.covers(op, overload))]
        # The first error ends a call. The general limits come last, because every other rule has
        # more to say, such as the vendor's own message.
        rules.sort(key=lambda rule: rule.name == OPERATOR_LIMIT.name)
        return [rule for rule in rules if rule.holds_on(chip)]

    def breaches(self, call: CallFacts) -> Iterator[tuple[Rule, Breach]]:
        """Yields the rules that the call breaks, without reporting them."""
        for rule in self._rules_for(call.name, call.overload, call.chip):
            if found := rule.when(call):
                detail = found if isinstance(found, str) else ""
                yield rule, found if isinstance(found, Breach) else Breach(detail)

    def decide(self, call: CallFacts) -> Verdict:
        """Reports the rules that the call breaks, and says how the card would run it."""
        broken = []
        instead: dict[str, object] = {}
        results: dict[int, torch.dtype | str] = {}
        for rule, breach in self.breaches(call):
            if rule.is_reported:
                self.report(rule, call.op, breach)
            broken.append(rule)
            instead |= {**rule.instead, **breach.instead}
            results |= breach.results
        saturates = _C.settings().saturates and self._computes(call)
        return Verdict(
            is_cacheable=call.is_cacheable and not any(rule.is_reported for rule in broken),
            is_sized=call.is_sized,  # This has to be read after everything else has seen the call.
            saturates=saturates,
            is_on_host=any(rule.is_on_host for rule in broken),
            narrows=any(rule.narrows for rule in broken),
            instead=instead,
            results=results,
        )

    def report(self, rule: Rule, op: str, breach: Breach) -> None:
        """Records a finding. Raises it if it is an error and CARDLESS_RULES enforces those."""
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
            # The vendor warns only once. The findings still list every line that broke the rule.
            if (topic := phrase or finding.message) not in self._warned:
                self._warned.add(topic)
                warnings.warn_explicit(finding.message, UserWarning, site.file, site.line)
        elif not rule.is_fatal and _C.settings().rules == "report":
            recording.announce(finding)
        else:
            recording.record(finding)
            suffix = self._suffix(breach.code or rule.code)
            raise rule.error(phrase + suffix + finding.message.removeprefix(phrase))
