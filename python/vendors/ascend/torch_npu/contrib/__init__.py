"""`torch_npu.contrib`. It has the names of `function` and `module`, which load on first use."""

import importlib
from typing import Any

_PARTS = ("function", "module")


def __getattr__(name: str) -> Any:
    if name in _PARTS:
        return importlib.import_module(f"{__name__}.{name}")
    if name == "__all__":
        return [public for part in _PARTS for public in __getattr__(part).__all__]
    # `from ... import transfer_to_npu` asks here first, and must not load the other submodules.
    if not name.startswith("_") and name != "transfer_to_npu":
        for part in map(__getattr__, _PARTS):
            if name in part.__all__:
                return getattr(part, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
