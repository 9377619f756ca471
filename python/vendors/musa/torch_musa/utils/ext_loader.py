"""Loads the modules that are compiled extensions in the vendor's package."""

import importlib
from collections.abc import Sequence
from types import ModuleType


def load_ext(name: str, funcs: str | Sequence[str] | None = None) -> ModuleType:
    """Returns the module `torch_musa.<name>`, after checking that it has the functions `funcs`."""
    module = importlib.import_module(f"torch_musa.{name}")
    for func in [funcs] if isinstance(funcs, str) else funcs or ():
        if not hasattr(module, func):
            raise AssertionError(f"{func} not found in module {name}")
    return module
