"""What the vendor's graph compilers, `torchair` and `npugraph_ex`, have in common."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name in ("npugraph_ex", "torchair"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
