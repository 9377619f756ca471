"""Lets a library be imported although its compiled code needs the vendor's runtime."""

import functools
import importlib.machinery
import importlib.util
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from cardless._torch import import_hook, patches

_RUNTIMES = (b"\0libtorch_npu.so\0", b"\0libascendcl.so\0")


def _stand_in_for(path: str) -> bool:
    """Defines the operators of a binary that needs the runtime, and returns whether it is one."""
    file = Path(path)
    content = file.read_bytes() if file.is_file() else b""
    if not any(name in content for name in _RUNTIMES):
        return False
    from torch_npu import _library_operators

    _library_operators.define(file.resolve(), content)
    return True


def _importing(create_module: Callable[..., ModuleType]) -> Callable[..., ModuleType]:
    @functools.wraps(create_module)
    def create(loader: Any, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        try:
            return create_module(loader, spec)
        except ImportError:
            if not _stand_in_for(loader.path):
                raise
        from torch_npu import _library_operators

        return _library_operators.placeholders(spec.name)

    return create


def _loading(load_library: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(load_library)
    def load(ops: Any, path: str) -> None:
        try:
            load_library(ops, path)
        except OSError:
            if not _stand_in_for(path):
                raise

    return load


def _offer_fla_npu(_: ModuleType) -> None:
    """vllm-ascend imports this package of Ascend C with no guard, and PyPI does not have it.

    Other libraries take it for a sign that its kernels run, so it is offered only from here on.
    """
    if importlib.util.find_spec("fla_npu") is None:
        from torch_npu import _library_operators

        _library_operators.add_package("fla_npu.ops.ascendc")


def install() -> None:
    why = "A library's extension that links to the vendor's runtime must still be importable."
    patches.wrap(importlib.machinery.ExtensionFileLoader, "create_module", _importing, why)
    patches.wrap(type(torch.ops), "load_library", _loading, why)
    import_hook.after_import("vllm_ascend", _offer_fla_npu)
