"""Checks the profiler's arguments. As with the vendor, a bad one warns and takes its default."""

import warnings
from collections.abc import Collection
from typing import Any, TypeVar

_T = TypeVar("_T")


def checked(name: str, value: _T, is_valid: bool, wanted: str, default: _T) -> _T:
    if is_valid:
        return value
    message = f"Invalid parameter {name}: {value!r} is not {wanted}, so it is {default!r}."
    warnings.warn(message, stacklevel=3)
    return default


def flag(name: str, value: bool, default: bool = False) -> bool:
    return checked(name, value, isinstance(value, bool), "a bool", default)


def count(name: str, value: int, least: int = 0) -> int:
    is_valid = isinstance(value, int) and value >= least
    return checked(name, value, is_valid, f"an integer of at least {least}", least)


def choice(name: str, value: str, choices: Collection[str], default: str) -> str:
    is_valid = isinstance(value, str) and value in choices
    return checked(name, value, is_valid, f"one of {sorted(choices)}", default)


def names(name: str, value: Any, choices: Collection[str] | None = None) -> list[str]:
    value = value or []
    is_valid = isinstance(value, list) and all(
        isinstance(each, str) and (choices is None or each in choices) for each in value
    )
    wanted = f"a list of {'strings' if choices is None else sorted(choices)}"
    return list(checked(name, value, is_valid, wanted, []))
