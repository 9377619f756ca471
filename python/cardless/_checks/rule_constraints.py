"""The constraints that an entry of a rule file can put on an operator's arguments."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from cardless._checks.call_facts import (
    DTYPE_NAMES,
    CallFacts,
    items_of,
    listed,
    parse_dtypes,
    plain,
)
from cardless._checks.rule_expressions import Definitions, Expression, Sentence, UndecidedError


class Constraint(NamedTuple):
    arguments: list[str]  # The names that it reads.
    summary: str  # How the list of rules describes it.
    # Returns a sentence that says how the call breaks it, or "" if the call does not.
    check: Callable[[CallFacts], str]


class Context(NamedTuple):
    """What a constraint needs to know about its entry."""

    definitions: Definitions
    is_error: bool


def words(value: object) -> list[str]:
    """Returns the words of a text such as "query key". Raises ValueError for anything else."""
    if not isinstance(value, str) or not value.split():
        raise ValueError(f"expected names separated by spaces, but found {value!r}")
    return value.split()


def pairs(value: object) -> list[tuple[Any, Any]]:
    """Returns the items of a mapping. Raises ValueError for anything else."""
    if not isinstance(value, dict) or not value:
        raise ValueError(f"expected a mapping, but found {value!r}")
    return list(value.items())


def _bounds(value: object) -> tuple[Any, Any]:
    if isinstance(value, list) and len(value) == 2:
        given = [bound for bound in value if bound is not None]
        if given and all(type(bound) in (int, float) for bound in given):
            return value[0], value[1]
    raise ValueError(f"expected [least, most], but found {value!r}")


def _is_within(value: float, least: float | None, most: float | None) -> bool:
    return (least is None or value >= least) and (most is None or value <= most)


def _span(least: float | None, most: float | None) -> str:
    if least is None or most is None:
        return f"at most {most}" if least is None else f"at least {least}"
    return str(least) if least == most else f"{least} to {most}"


def _on_tensors(
    names: list[str], summary: str, complain: Callable[[CallFacts, Any], str]
) -> Constraint:
    """Makes a constraint on each tensor. `complain` gives what follows the argument's name."""

    def check(call: CallFacts) -> str:
        for name, tensor in call.tensors(*names):
            if complaint := complain(call, tensor):
                return f"`{name}` {complaint}."
        return ""

    return Constraint(names, f"{listed(names)}: {summary}.", check)


def _on_values(
    names: list[str], summary: str, accepts: Callable[[Any], bool], accepted: str
) -> Constraint:
    """Makes a constraint on each number, bool or string, including the items of lists."""

    def check(call: CallFacts) -> str:
        for name in names:
            for value in items_of(call.get(name)):
                if value is not None and not accepts(value):
                    return f"`{name}` is {value!r}, but {accepted}."
        return ""

    return Constraint(names, f"{listed(names)}: {summary}.", check)


def _dtypes(names: list[str], value: object, context: Context) -> Constraint:
    if unknown := [name for name in words(value) if name not in DTYPE_NAMES]:
        raise ValueError(f"there is no dtype {unknown[0]!r}; there are {' '.join(DTYPE_NAMES)}")
    accepted = parse_dtypes(str(value))
    text = ", ".join(map(plain, accepted))
    # Whether a chip has float64 is decided by other rules, so no operator refuses it by itself.
    if context.is_error and torch.float32 in accepted:
        accepted.append(torch.float64)

    def complain(call: CallFacts, tensor: Any) -> str:
        if tensor.dtype in accepted:
            return ""
        return f"has the dtype {plain(tensor.dtype)}, but only [{text}] are accepted"

    return _on_tensors(names, text, complain)


def _same_dtype(names: list[str], value: object, context: Context) -> Constraint:
    other, *more = words(value)
    if more:
        raise ValueError(f"expected one argument's name, but found {value!r}")

    def complain(call: CallFacts, tensor: Any) -> str:
        for _, model in call.tensors(other):
            if tensor.dtype != model.dtype:
                needed = f"that of `{other}`, {plain(model.dtype)}"
                return f"has the dtype {plain(tensor.dtype)}, but needs {needed}"
        return ""

    constraint = _on_tensors(names, f"the dtype of `{other}`", complain)
    return constraint._replace(arguments=[*names, other])


def _ranks(names: list[str], value: object, context: Context) -> Constraint:
    least, most = _bounds([value, value] if isinstance(value, int) else value)
    needed = f"{_span(least, most)} dimensions"

    def complain(call: CallFacts, tensor: Any) -> str:
        if _is_within(tensor.ndim, least, most):
            return ""
        return f"has the shape {tensor.shape}, but needs {needed}"

    return _on_tensors(names, needed, complain)


def _ranges(names: list[str], value: object, context: Context) -> Constraint:
    least, most = _bounds(value)
    span = _span(least, most)
    accepted = f"has to be {span}" if None in (least, most) else f"only {span} are accepted"
    return _on_values(names, span, lambda number: _is_within(number, least, most), accepted)


def _values(names: list[str], value: object, context: Context) -> Constraint:
    if not isinstance(value, list) or not value:
        raise ValueError(f"expected a list of values, but found {value!r}")
    text = ", ".join(map(str, value))
    return _on_values(names, text, value.__contains__, f"only [{text}] are accepted")


def _non_empty(names: list[str]) -> Constraint:
    def complain(call: CallFacts, tensor: Any) -> str:
        return "" if tensor.numel else f"has the shape {tensor.shape}, but must not be empty"

    return _on_tensors(names, "not empty", complain)


def _default(names: list[str]) -> Constraint:
    def check(call: CallFacts) -> str:
        name = next(filter(call.is_given, names), None)
        return f"`{name}` is reserved, and only its default is accepted." if name else ""

    return Constraint(names, f"{listed(names)}: only the default.", check)


def _without(names: list[str]) -> Constraint:
    """Makes the constraint that a call leaves these arguments at their defaults."""

    def check(call: CallFacts) -> str:
        given = list(filter(call.is_given, names))
        return f"The call gives {listed(given)}." if given else ""

    return Constraint(names, f"{listed(names)}: not supported.", check)


def _require(text: object, message: object, context: Context) -> Constraint:
    condition = Expression(text, context.definitions)
    sentence = Sentence(message, context.definitions)

    def check(call: CallFacts) -> str:
        try:
            return "" if condition.evaluate(call) else sentence.format(call)
        except UndecidedError:
            return ""

    return Constraint(sorted(condition.arguments | sentence.arguments), sentence.summary, check)


# The keys whose value maps argument names to a limit, and those whose value only names arguments.
_WITH_LIMITS = {
    "dtypes": _dtypes,
    "same_dtype": _same_dtype,
    "ranks": _ranks,
    "ranges": _ranges,
    "values": _values,
}
_NAMES_ONLY = {"default": _default, "without": _without, "non_empty": _non_empty}
KEYS = (*_WITH_LIMITS, *_NAMES_ONLY, "require")


def parse(key: str, value: object, context: Context) -> Iterator[Constraint]:
    """Yields the constraints under one of `KEYS`. Raises ValueError if they are malformed."""
    if key in _NAMES_ONLY:
        yield _NAMES_ONLY[key](words(value))
    elif key in _WITH_LIMITS:
        yield from (_WITH_LIMITS[key](words(names), each, context) for names, each in pairs(value))
    else:
        yield from (_require(text, message, context) for text, message in pairs(value))
