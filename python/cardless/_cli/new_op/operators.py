"""Resolves a typed schema or a vendor's YAML entries into the operators for a new plugin."""

import dataclasses
import functools
import sys

import torch

from cardless import _C
from cardless._api.devices import device_type
from cardless._cli.errors import CommandError, reporting
from cardless._cli.new_op import pasted
from cardless._cli.new_op.vendor_yaml import Entry
from cardless._torch import internals


def stem_of(overload: str) -> str:
    """Returns the stem of the plugin's file name for an overload."""
    stem = overload.partition(".")[0].rpartition(":")[2].strip("_") or "op"
    # Python would import a plugin named random.so in place of its own module.
    return f"{stem}_op" if stem in sys.stdlib_module_names else stem


@dataclasses.dataclass
class Operator:
    overload: str  # An example is "aten::add.Tensor".
    signature: str | None  # This is the rest of the schema, or None if PyTorch defines it.
    outputs: list[dict[str, object]] = dataclasses.field(default_factory=list)

    @property
    def name(self) -> str:
        return self.overload.partition(".")[0]

    @property
    def stem(self) -> str:
        return stem_of(self.overload)

    @functools.cached_property
    def schema(self) -> torch.FunctionSchema:
        """The parsed schema. Reading it raises if no plugin could serve the operator."""
        with reporting(RuntimeError):
            return internals.parse_schema(_C.check_servable(self.overload, self.signature))


def _overloads(name: str) -> list[str]:
    return [op for op in internals.all_overload_names() if op.partition(".")[0] == name]


def _qualified(overload: str, is_custom: bool = False) -> str:
    if "::" in overload:
        return overload
    if not is_custom and _overloads(f"aten::{overload.partition('.')[0]}"):
        return f"aten::{overload}"
    return f"{device_type()}::{overload}"


def _operator(overload: str, signature: str | None) -> Operator:
    known = _overloads(overload.partition(".")[0])
    if overload not in known and signature is None:
        raise CommandError(
            f"{overload} is no overload. These are: {', '.join(sorted(known))}"
            if known
            else f"there is no operator {overload}. Give a whole schema, in quotes, such as "
            '"my_ops::swish(Tensor self) -> Tensor"'
        )
    if overload in known and not overload.startswith("aten::") and signature is None:
        # The library that defined it in this process may be absent where the plugin is loaded.
        signature = _signature(str(Operator(overload, None).schema))
    return Operator(overload, signature)


def _signature(schema: str) -> str | None:
    _, bracket, rest = schema.partition("(")
    return bracket + " ".join(rest.splitlines()).strip() if bracket else None


def from_text(text: str) -> Operator:
    operator = _operator(_qualified(text.partition("(")[0].strip()), _signature(text))
    if str(operator.schema).startswith("aten::") and operator.overload in _overloads(operator.name):
        operator.signature = None
    return operator


def _is_named(entry: Entry, name: str) -> bool:
    overload = entry.overload.rpartition(":")[2].lower()
    base = overload.partition(".")[0]
    return name.strip().rpartition(":")[2].lower() in (overload, base, base.removesuffix("_"))


def select(entries: list[Entry], names: list[str]) -> list[Entry]:
    for name in names:
        if not any(_is_named(entry, name) for entry in entries):
            raise CommandError(f"the YAML has no operator {name}")
    return [e for e in entries if not names or any(_is_named(e, name) for name in names)]


def _from_entry(entry: Entry) -> Operator:
    entry = dataclasses.replace(entry, func=pasted.as_ascii(entry.func))
    overload = _qualified(entry.overload, entry.is_custom)
    # A vendor's copy of PyTorch's schema may be from another release.
    signature = None if overload.startswith("aten::") else _signature(entry.func)
    return dataclasses.replace(_operator(overload, signature), outputs=entry.outputs)


def _servable(entries: list[Entry]) -> list[Operator]:
    """Returns the entries that a plugin can serve.

    Vendors list overloads that PyTorch has dropped, so an entry is an error only if no other
    overload of its operator remains.
    """
    operators, failures = [], []
    for entry in entries:
        try:
            operator = _from_entry(entry)
            operator.schema  # noqa: B018  It raises.
        except CommandError as error:
            failures.append((entry, error))
        else:
            operators.append(operator)
    for entry, failure in failures:
        if stem_of(entry.overload) not in {operator.stem for operator in operators}:
            raise failure
        print(f"cardless: skipping {entry.overload}: {failure}", file=sys.stderr)
    return operators


def from_entries(entries: list[Entry]) -> list[Operator]:
    """Returns the operators to implement.

    It omits PyTorch's in-place and `out=` variants of a listed operator, since the core derives
    those.
    """
    operators = _servable(entries)

    def inputs(operator: Operator) -> tuple[str, list[str]]:
        arguments = operator.schema.arguments
        return operator.name.removesuffix("_"), [str(a.type) for a in arguments if not a.is_out]

    functional = [inputs(op) for op in operators if not op.schema.is_mutable]
    return [
        op
        for op in operators
        if op.signature or not op.schema.is_mutable or inputs(op) not in functional
    ]
