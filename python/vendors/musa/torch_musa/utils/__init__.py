"""Tools for porting, building and debugging."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    """Loads the build tools on first use, since setuptools is slow to import."""
    if name not in ("BuildExtension", "MUSAExtension"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.musa_extension"), name)
