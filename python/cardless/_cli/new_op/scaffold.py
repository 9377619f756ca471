"""Generates a new plugin and its test. Both hold the same placeholder for the maths."""

import dataclasses
import json
import string
import textwrap
from pathlib import Path

import torch

from cardless import _C
from cardless._cli.new_op.operators import Operator
from cardless._torch import internals

_TEMPLATES = Path(__file__).with_name("templates")

# This maps a schema's type to the C++ type of a plan's parameter, and to a value for the test.
_KINDS = {
    "Tensor": ("Tensor", "torch.randn(4, 8)"),
    "Scalar": ("Value", "0.5"),
    "float": ("double", "0.5"),
    "int": ("int64_t", "1"),
    "SymInt": ("int64_t", "1"),
    "bool": ("bool", "False"),
    "str": ("Text", '""'),
    "ScalarType": ("Dtype", "torch.float32"),
    "Layout": ("int64_t", "torch.strided"),
    "MemoryFormat": ("int64_t", "torch.contiguous_format"),
    "Device": ("Value", "DEVICE"),
    "Generator": ("Value", "torch.Generator(DEVICE)"),
}
_ALIASES = {"number": "Scalar", "DeviceIndex": "int", "SymBool": "bool", "SymFloat": "float"}
# This maps a dtype in a vendor's YAML to its names in the SDK and in Python.
_DTYPES = {
    "at::kBool": ("kCardlessBool", "torch.bool"),
    "at::kByte": ("kCardlessU8", "torch.uint8"),
    "at::kChar": ("kCardlessI8", "torch.int8"),
    "at::kInt": ("kCardlessI32", "torch.int32"),
    "at::kLong": ("kCardlessI64", "torch.int64"),
    "at::kHalf": ("kCardlessF16", "torch.float16"),
    "at::kBFloat16": ("kCardlessBF16", "torch.bfloat16"),
    "at::kFloat": ("kCardlessF32", "torch.float32"),
}
_RESERVED = frozenset(_TEMPLATES.joinpath("reserved_words.txt").read_text().split())


@dataclasses.dataclass
class _Code:
    """One expression, in C++ for the plugin and in Python for its test."""

    cpp: str
    python: str


def _variable(argument: torch.Argument) -> _Code:
    name = argument.name
    return _Code(f"{name}_" if name in _RESERVED else name, f'arguments["{name}"]')


def _parameter(kind: object, length: int | None = None) -> _Code:
    if isinstance(kind, torch.OptionalType):
        inner = _parameter(kind.getElementType())
        may_be_absent = inner.cpp in ("Tensor", "Value", "Shape")
        python = inner.python if inner.python == "DEVICE" else "None"
        return _Code(inner.cpp if may_be_absent else f"std::optional<{inner.cpp}>", python)
    if isinstance(kind, torch.ListType):
        inner = _parameter(kind.getElementType())
        cpp = "Shape" if inner.cpp in ("int64_t", "bool") else f"List<{inner.cpp}>"
        return _Code(cpp, f"[{', '.join([inner.python] * (length or 1))}]")
    return _Code(*_KINDS[_ALIASES.get(str(kind), str(kind))])


class _Overload:
    def __init__(self, operator: Operator, struct: str) -> None:
        self.operator, self.struct, self.schema = operator, struct, operator.schema
        self.written = [self._written_for(result) for result in self.schema.returns]
        self.inputs = list(self.schema.arguments)
        for argument in reversed(self.written):
            if argument and argument.is_out and argument.name == self.inputs[-1].name:
                self.inputs.pop()
        self.tensors = {a.name: a for a in self.inputs if str(a.type) == "Tensor"}

    def _written_for(self, result: torch.Argument) -> torch.Argument | None:
        alias = result.alias_info
        for argument in self.schema.arguments:
            if alias and argument.alias_info and argument.alias_info.after_set == alias.after_set:
                return argument
        return None

    @property
    def is_pointwise(self) -> bool:
        kinds = [str(argument.type) for argument in self.inputs]
        if self.operator.signature is None and torch.Tag.pointwise not in self._torch_op().tags:
            return False
        return (
            [str(result.type) for result in self.schema.returns] == ["Tensor"]
            and 0 < len(self.tensors) <= len(kinds) < 16  # 16 is kCardlessMaxOperands.
            and set(kinds[len(self.tensors) :]) <= {"float", "number"}
            and all(str(self._rule(0, key)) in ("None", *self.tensors) for key in ("size", "dtype"))
        )

    def _torch_op(self) -> internals.OpOverload:
        space, _, name = self.schema.name.partition("::")
        packet = getattr(getattr(torch.ops, space), name)
        op: internals.OpOverload = getattr(packet, self.schema.overload_name or "default")
        return op

    def _rule(self, result: int, key: str) -> object:
        outputs = self.operator.outputs
        return outputs[result].get(key) if result < len(outputs) else None

    def _property(self, result: int, key: str, attribute: _Code, otherwise: _Code) -> _Code:
        """Returns an attribute of the tensor that the YAML names for a result, or of the first."""
        model = self.tensors.get(
            str(self._rule(result, key)), next(iter(self.tensors.values()), None)
        )
        if model is None:
            return otherwise
        variable = _variable(model)
        return _Code(f"{variable.cpp}.{attribute.cpp}", f"{variable.python}.{attribute.python}")

    def _dtype(self, result: int) -> _Code:
        if named := _DTYPES.get(str(self._rule(result, "dtype"))):
            return _Code(*named)
        return self._property(
            result, "dtype", _Code("dtype()", "dtype"), _Code(*_DTYPES["at::kFloat"])
        )

    def _result(self, index: int) -> _Code:
        kind = str(self.schema.returns[index].type)
        written = self.written[index]
        if written and not written.is_out:
            return _variable(written)
        if kind == "List[Tensor]":
            return _Code("TensorList(call, 0)", "[]")
        if "Tensor" not in kind:
            return {"bool": _Code("false", "False"), "float": _Code("0.0", "0.0")}.get(
                kind, _Code("0", "0")
            )
        dtype = self._dtype(index)
        sizes = self._property(index, "size", _Code("sizes()", "shape"), _Code("{1}", "[1]"))
        return _Code(
            f"Fill(call, call.Result({index}, {dtype.cpp}, {sizes.cpp}), 0)",
            f"torch.zeros({sizes.python}, dtype={dtype.python})",
        )

    def _constants(self) -> str:
        lines = [f'static constexpr auto kOp = "{self.operator.overload}";']
        if signature := self.operator.signature:
            pieces = textwrap.wrap(signature, 68, drop_whitespace=False, replace_whitespace=False)
            literals = [f"    {json.dumps(piece, ensure_ascii=False)}" for piece in pieces]
            lines += ["static constexpr auto kSignature =", "\n".join(literals) + ";"]
        return textwrap.indent("\n".join(lines), "  ")

    def _declaration(self, start: str, parameters: list[str]) -> str:
        line = f"  {start}({', '.join(parameters)}) {{"
        if len(line) <= 80:
            return line
        unbroken = ", ".join(parameter.replace(" ", "\0") for parameter in parameters)
        body = textwrap.fill(unbroken, 77, initial_indent=" " * 6, subsequent_indent=" " * 6)
        return f"  {start}(\n{body.replace(chr(0), ' ')}) {{"

    def source(self) -> str:
        names = [_variable(argument).cpp for argument in self.inputs]
        if self.is_pointwise:
            return _fill(
                "pointwise.cc",
                struct=self.struct,
                operands=len(self.tensors),
                constants=self._constants(),
                declaration=self._declaration("static auto Apply", [f"auto {n}" for n in names]),
                first=names[0],
            )
        results = [self._result(i).cpp for i in range(len(self.schema.returns))]
        types = [_parameter(argument.real_type).cpp for argument in self.inputs]
        parameters = ["Call call", *map(" ".join, zip(types, names, strict=True))]
        hints = [
            f"    // The vendor's {key} of result {i}: {json.dumps(str(rule))}\n"
            for i in range(len(results))
            for key in ("size", "dtype")
            if (rule := self._rule(i, key)) and str(rule) not in (*self.tensors, *_DTYPES)
        ]
        return _fill(
            "plan.cc",
            struct=self.struct,
            constants=self._constants(),
            declaration=self._declaration(
                f"static std::array<Value, {len(results)}> Plan", parameters
            ),
            hints="".join(hints),
            results=",\n            ".join(results),
        )

    def test(self) -> str:
        values = {
            argument.name: _parameter(argument.real_type, argument.N).python  # type: ignore[attr-defined]
            for argument in self.schema.arguments
        }
        for index, written in enumerate(self.written):
            if written and written.is_out and written.name not in self.tensors:
                named = _DTYPES.get(str(self._rule(index, "dtype")), _DTYPES["at::kFloat"])
                values[written.name] = f"torch.empty(0, dtype={named[1]})"
        lines = [
            f'            "{argument.name}": {values[argument.name]},\n'
            for argument in self.schema.arguments
            if not argument.has_default_value() or values[argument.name] == "DEVICE"
        ]
        if self.is_pointwise:
            results = [_variable(self.inputs[0]).python]
        else:
            results = [self._result(i).python for i in range(len(self.schema.returns))]
        return _fill(
            "case.py",
            method=f"test_{self.operator.overload.partition('::')[2].replace('.', '_')}",
            overload=self.operator.overload,
            arguments="".join(lines),
            expected=", ".join(results) or "None",
        )


def _fill(template: str, **values: object) -> str:
    return string.Template((_TEMPLATES / f"{template}.txt").read_text()).substitute(values)


def _overloads(operators: list[Operator]) -> list[_Overload]:
    overloads: dict[str, _Overload] = {}
    for operator in operators:
        words = operator.overload.partition("::")[2].replace(".", "_").split("_")
        struct = "".join(word[:1].upper() + word[1:] for word in words) + "Op"
        # Some names of the SDK end in "Op" too.
        while struct in overloads or struct in _RESERVED or not struct.isidentifier():
            struct = f"My{struct}"
        overloads[struct] = _Overload(operator, struct)
    return list(overloads.values())


def source(stem: str, operators: list[Operator]) -> str:
    overloads = _overloads(operators)
    return _fill(
        "plugin.cc",
        stem=stem,
        structs="\n".join(overload.source() for overload in overloads),
        names=", ".join(overload.struct for overload in overloads),
    )


def test(stem: str, operators: list[Operator]) -> str:
    cases = "\n".join(overload.test() for overload in _overloads(operators))
    libraries = {op.name.partition(":")[0] for op in operators if _C.is_external(op.overload)}
    imports = "".join(f"import {name}  # It defines the operator.\n" for name in sorted(libraries))
    return _fill("test.py", stem=stem, cases=cases, imports=imports)
