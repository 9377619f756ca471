"""Looks up the vendor's operators. One without a plugin can still be imported, but raises."""

import functools
from pathlib import Path
from typing import Any

import torch

from cardless._api.missing import missing
from cardless._torch import internals, patches

_REASON = "no plugin implements this operator. `cardless new-op` starts one"


@functools.cache
def _names() -> frozenset[str]:
    """Returns the qualified names of the vendor's operators that have no built-in plugin.

    A name is looked up here only if PyTorch lacks it, so a new plugin needs no edit of the list.
    """
    lines = Path(__file__).with_name("operator_names.txt").read_text().split()
    return frozenset(name if "::" in name else f"npu::{name}" for name in lines)


def find(module: str, name: str, *namespaces: str) -> Any:
    """Serves a module's `__getattr__` with an operator, or with a placeholder if it is missing."""
    for namespace in namespaces:
        if internals.schemas_of(f"{namespace}::{name}"):
            return getattr(getattr(torch.ops, namespace), name)
    if not any(f"{namespace}::{name}" in _names() for namespace in namespaces):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return missing(f"{module}.{name}", _REASON)


def served(*namespaces: str) -> set[str]:
    """Returns the names of the operators that `find` gives from these namespaces."""
    overloads = (name.partition("::") for name in internals.all_overload_names())
    return {rest.partition(".")[0] for namespace, _, rest in overloads if namespace in namespaces}


class _Namespace(internals.OpNamespace):
    """An operator namespace whose errors say that cardless lacks one of the vendor's operators."""

    __module__ = "torch._ops"  # Its operators inherit this, and FX graphs refer to them by it.

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if f"{self.name}::{name}" not in _names():
                raise
        raise AttributeError(
            f"torch.ops.{self.name}.{name} is not available in cardless: {_REASON}."
        )


def explain_absences() -> None:
    why = "The error for a vendor operator that cardless lacks must say so."
    patches.patch(torch.ops.npu, "__class__", _Namespace, why)
    patches.patch(torch.ops.atb, "__class__", _Namespace, why)
