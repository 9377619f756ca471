"""Turns the YAML text of a rule file into rules. docs/rules.md describes the format."""

import dataclasses
import re
import typing
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import yaml

from cardless._checks import rule_constraints
from cardless._checks.call_facts import CallFacts, listed
from cardless._checks.findings import Severity
from cardless._checks.judge import OPERATOR_LIMIT, Breach, Rule
from cardless._checks.rule_constraints import Constraint, Context, pairs, words
from cardless._checks.rule_expressions import Definitions, Expression, Sentence, UndecidedError
from cardless._checks.rule_files import Dialect

_WORDING = ("severity", "cause", "fix", "code")
_KEYS = ("ops", "source", "chips", "let", "when", "rule", *_WORDING, "phrase", "fatal")


class RuleFileError(RuntimeError):
    """A rule file is malformed."""


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """PyYAML keeps the last of two equal keys, which would silently drop a constraint."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            line = node.start_mark.line + 1
            raise yaml.YAMLError(f"the mapping on line {line} has the key {repeated[0]!r} twice")
        return super().construct_mapping(node, deep)


def _text(entry: dict[str, Any], key: str) -> str:
    if not isinstance(entry.get(key), str) or not entry[key].strip():
        raise ValueError(f"`{key}` is missing, or is not a text")
    return str(entry[key]).strip()


def _wording(entry: dict[str, Any], shared: Sequence[Rule]) -> Rule:
    """Returns a rule with the entry's name, severity and messages."""
    fields: dict[str, Any] = {key: _text(entry, key) for key in _WORDING if key in entry}
    if fields.get("severity", "error") not in typing.get_args(Severity):
        raise ValueError(f"there is no severity {fields['severity']!r}")
    if not isinstance(entry.get("fatal", False), bool):
        raise ValueError("`fatal` has to be true or false")
    fields |= {"is_fatal": entry.get("fatal", False), "source": _text(entry, "source")}
    name = _text(entry, "rule") if "rule" in entry else OPERATOR_LIMIT.name
    if base := {rule.name: rule for rule in (OPERATOR_LIMIT, *shared)}.get(name):
        return dataclasses.replace(base, **fields)
    if lacking := [key for key in ("severity", "cause", "fix") if key not in fields]:
        raise ValueError(f"no shared rule is called {name!r}, so it needs {listed(lacking)}")
    return Rule(name=name, **fields)


def _chips(entry: dict[str, Any], known: Collection[str]) -> list[str] | None:
    if "chips" not in entry:
        return None
    value = entry["chips"]
    chips = words(" ".join(map(str, value if isinstance(value, list) else [value])))
    if unknown := [chip for chip in chips if chip not in known]:
        raise ValueError(f"there is no chip family {unknown[0]!r}; there are {' '.join(known)}")
    return chips


def _summary(
    condition: Expression | None, constraints: list[Constraint], definitions: Definitions
) -> str:
    """Describes an entry's limits for the list of rules, with the definitions that it mentions."""
    text = " ".join(constraint.summary for constraint in constraints)
    mentioned = set(re.findall(r"\{(\w+)\}", text))
    if condition:
        text = f"If `{condition.text}`: {text}"
        mentioned.update(re.findall(r"\w+", condition.text))
    for name, value in definitions.items():
        if name in mentioned and isinstance(value, Expression):
            text += f" Here `{name}` is `{value.text}`."
    return text


def _rule(entry: object, dialect: Dialect) -> Rule:
    fields = dict(pairs(entry))
    if unknown := [key for key in fields if key not in (*_KEYS, *rule_constraints.KEYS)]:
        raise ValueError(f"there is no key {unknown[0]!r}")
    rule = _wording(fields, dialect.shared)

    definitions: dict[str, Expression | Callable[..., object]] = dict(dialect.functions)
    for name, text in pairs(fields["let"]) if "let" in fields else []:
        definitions[name] = Expression(text, definitions)
    condition = Expression(fields["when"], definitions) if "when" in fields else None
    phrase = Sentence(fields["phrase"], definitions) if "phrase" in fields else None
    context = Context(definitions, is_error=rule.severity == "error")
    constraints = [
        constraint
        for key, value in fields.items()
        if key in rule_constraints.KEYS
        for constraint in rule_constraints.parse(key, value, context)
    ]
    if not constraints and "rule" not in fields:
        raise ValueError("it has neither a constraint nor a `rule`")

    def find_breach(call: CallFacts) -> Breach | None:
        try:
            if condition and not condition.evaluate(call):
                return None
            detail = " ".join(filter(None, (constraint.check(call) for constraint in constraints)))
            if constraints and not detail:
                return None
            return Breach(detail, phrase.format(call) if phrase else "")
        except UndecidedError:
            return None

    constrained = list(dict.fromkeys(name for each in constraints for name in each.arguments))
    # A cause that names the arguments says all that a summary would.
    is_summarized = constraints and "{arguments}" not in rule.cause
    return dataclasses.replace(
        rule,
        ops=" ".join(words(fields.get("ops"))),
        chips=_chips(fields, dialect.chips),
        when=find_breach,
        cause=rule.cause.replace("{arguments}", listed(constrained)),
        limits=_summary(condition, constraints, definitions) if is_summarized else "",
        arguments=frozenset(constrained).union(*(e.arguments for e in (condition, phrase) if e)),
    )


def parse(file: Path, text: str, dialect: Dialect) -> list[Rule]:
    """Returns one rule for each entry of `text`, which was read from `file`."""
    try:
        entries = yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise RuleFileError(f"The rule file {file} is not valid YAML: {error}") from None
    if not isinstance(entries, list):
        raise RuleFileError(f"The rule file {file} has to hold a list of entries.")
    rules = []
    for number, entry in enumerate(entries, 1):
        try:
            rules.append(_rule(entry, dialect))
        except ValueError as error:
            raise RuleFileError(f"Entry {number} of the rule file {file}: {error}.") from None
    return rules
