"""Stands in for the operators and functions in a library's own Ascend C, which cannot run here."""

import collections
import contextlib
import functools
import importlib.machinery
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from cardless._api import devices
from cardless._api.missing import missing
from cardless._torch import internals

_REASON = (
    "it is compiled for the card, and cannot run here. docs/libraries.md shows how to supply a "
    "plugin or a Python kernel in its place"
)
# A binary keeps the schema of each operator that it registers as a C string.
_SCHEMA = re.compile(rb"(?<=\0)[A-Za-z_][\w.:]*\([ -~\s]*?\)\s*->[ -~\s]+(?=\0)")


def _physical_device_id(index: int) -> int:
    visible = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    index = devices.existing_index(index)
    return int(visible.split(",")[index]) if visible else index


# These operators of vllm-ascend only ask the runtime, and run no kernel. The second returns None
# when pinned memory is not mapped into the card's address space.
_QUERIES: dict[str, Callable[..., Any]] = {
    "_C_ascend::get_physical_device_id": _physical_device_id,
    "_C_ascend::get_npu_view_from_cpu_tensor": lambda tensor: None,
}


def _schemas(content: bytes) -> Iterator[tuple[str, torch.FunctionSchema]]:
    for text in map(bytes.decode, _SCHEMA.findall(content)):
        with contextlib.suppress(RuntimeError):  # Other strings may look like a schema.
            yield text, internals.parse_schema(text)


def _namespace(file: Path, content: bytes, names: set[str]) -> str | None:
    """Returns the namespace under which the package's Python calls the binary's operators.

    The binary has that name too, but nothing marks it there.
    """
    packages = [folder for folder in file.parents if (folder / "__init__.py").is_file()]
    votes: collections.Counter[bytes] = collections.Counter()
    for source in packages[-1].rglob("*.py") if packages else file.parent.glob("*.py"):
        calls = re.findall(rb"torch\.ops\.(\w+)\.(\w+)", source.read_bytes())
        votes.update(namespace for namespace, name in calls if name.decode() in names)
    return next((name.decode() for name, _ in votes.most_common() if name + b"\0" in content), None)


@functools.cache
def _library(namespace: str) -> torch.library.Library:
    return torch.library.Library(namespace, "FRAGMENT")


def define(file: Path, content: bytes) -> None:
    """Defines each operator of the binary that no plugin has defined, with a kernel that raises."""
    schemas = dict(_schemas(content))
    usual = _namespace(file, content, {schema.name for schema in schemas.values()})
    for text, schema in schemas.items():
        namespace, _, name = schema.name.rpartition("::")
        if not (namespace := namespace or usual or ""):
            continue
        qualified = f"{namespace}::{name}"
        if any(s.overload_name == schema.overload_name for s in internals.schemas_of(qualified)):
            continue
        kernel = _QUERIES.get(qualified) or missing(f"torch.ops.{namespace}.{name}", _REASON)
        _library(namespace).define(text)
        # A kernel that the user registers for the device takes precedence over this one.
        overload = text.partition("(")[0]
        _library(namespace).impl(overload, kernel, "CompositeExplicitAutograd")


def placeholders(name: str) -> ModuleType:
    """Returns a module from which any name can be imported, and raises when it is called."""
    module = ModuleType(name)

    def find(attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        return missing(f"{name}.{attribute}", _REASON)

    vars(module)["__getattr__"] = find
    return module


def add_package(name: str) -> None:
    """Makes `name` importable as a module of placeholders, within otherwise empty packages."""
    module = placeholders(name)
    while name:
        module.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=True)
        module.__path__ = []
        sys.modules[name] = child = module
        name, _, last = name.rpartition(".")
        module = ModuleType(name)
        setattr(module, last, child)
