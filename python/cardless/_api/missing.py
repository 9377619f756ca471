"""Placeholders for vendor names that cardless lacks.

Libraries can import them, and using one raises NotImplementedError.
"""

from typing import Any, NoReturn


def missing(name: str, reason: str) -> Any:
    """Returns a placeholder: a class if `name` is capitalised, and otherwise a function."""

    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise NotImplementedError(f"{name} is not available in cardless: {reason}.")

    short = refuse.__name__ = name.rpartition(".")[2]
    return type(short, (), {"__init__": refuse}) if short[0].isupper() else refuse


def all_missing(module: str, names_by_reason: dict[str, str]) -> dict[str, Any]:
    return {
        name: missing(f"{module}.{name}", reason)
        for reason, names in names_by_reason.items()
        for name in names.split()
    }
