"""Configurations whose options have a fixed set of names, and check their values."""

import copy
import os
from collections.abc import Callable, Iterator
from typing import Any


class Option:
    """One option. As in the vendor's, `value` gives it as text, and assigning to it checks it."""

    def __init__(self, default: Any, accepts: Callable[[Any], bool], wanted: str) -> None:
        self.default = self.raw = default
        self._accepts, self._wanted = accepts, wanted
        self.writes_files = False

    def __bool__(self) -> bool:
        return bool(self.raw)

    @property
    def value(self) -> Any:
        if isinstance(self.raw, bool):
            return str(int(self.raw))
        return str(self.raw) if isinstance(self.raw, int | str) else self.raw

    @value.setter
    def value(self, value: Any) -> None:
        self.assign("The option", value)

    def assign(self, name: str, value: Any) -> None:
        if value is not self.default and not self._accepts(value):
            raise ValueError(f"{name} is {value!r}, but has to be {self._wanted}.")
        self.raw = value


def one_of(default: Any, *others: Any) -> Option:
    choices = default, *others
    return Option(default, choices.__contains__, f"one of {list(choices)}")


def flag(default: bool) -> Option:
    return one_of(default, not default)


def of_type(kind: type, default: Any = None) -> Option:
    return Option(default, lambda value: isinstance(value, kind), f"a {kind.__name__}")


def at_least(least: int, default: int | None) -> Option:
    wanted = f"an integer of at least {least}"
    return Option(default, lambda value: isinstance(value, int) and value >= least, wanted)


def function() -> Option:
    return Option(None, callable, "a function")


def folder() -> Option:
    return Option("./", os.path.isdir, "a folder that exists")


def anything(default: Any = None) -> Option:
    return Option(default, lambda value: True, "")


def writing_files(option: Option) -> Option:
    """Marks an option that has the card write dumps or reports, which cardless does not write."""
    option.writes_files = True
    return option


class Config:
    """A group of options, made from a table in which a nested table is a nested group."""

    def __init__(self, table: dict[str, Any]) -> None:
        for name, each in table.items():
            vars(self)[name] = Config(each) if isinstance(each, dict) else copy.copy(each)

    def __setattr__(self, name: str, value: Any) -> None:
        option = vars(self).get(name)
        if not isinstance(option, Option):
            raise ValueError(f"Invalid option {name!r}. The options are {', '.join(vars(self))}.")
        option.assign(name, value)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"There is no option {name!r}.")

    def __copy__(self) -> "Config":
        copied = object.__new__(type(self))
        vars(copied).update({name: copy.copy(each) for name, each in vars(self).items()})
        return copied


def walk(config: Config, prefix: str = "") -> Iterator[tuple[str, Option]]:
    """Yields each option with its dotted path."""
    for name, each in vars(config).items():
        if isinstance(each, Config):
            yield from walk(each, f"{prefix}{name}.")
        else:
            yield prefix + name, each
