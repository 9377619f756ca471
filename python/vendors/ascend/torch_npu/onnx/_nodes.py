"""Exports the operators of nodes.txt as the nodes that the vendor's ATC compiler reads."""

import functools
from typing import Any

import torch

from cardless._checks import tables
from cardless._torch import internals
from torch_npu._dtype_codes import CODES

_ONNX: Any = torch.onnx
# These attributes hold CANN's number of a dtype. The values here are their defaults, in
# PyTorch's numbering.
_DTYPE_ATTRIBUTES = {"dtype": None, "dst_type": 1, "src_dtype": 1, "dst_dtype": 5}
_DTYPE_NAMES = {
    **{0: "uint8", 1: "int8", 3: "int32", 5: "float16", 6: "float32", 15: "bfloat16"},
    **{12: "int8", 13: "uint8", 14: "int32", 16: "int4"},  # These are the quantized dtypes.
}
_FLOAT_SCALARS = ("alpha", "iou_threshold", "offset1", "offset2", "prob", "scale")


def _constant(value: Any, what: str) -> Any:
    """Returns the Python value of a constant in the ONNX graph, or of a list of them."""
    node = value.node()
    if node.mustBeNone():
        return None
    if node.kind() == "prim::ListConstruct":
        return [_constant(item, what) for item in node.inputs()]
    if node.kind() != "onnx::Constant":
        raise RuntimeError(f"{what} becomes an attribute, so it has to be a constant.")
    return node.s("value") if node.kindOf("value") == "s" else node.t("value").tolist()


def _attribute(name: str, value: Any) -> tuple[str, Any]:
    """Returns the attribute's name, with the suffix by which the exporter knows its type."""
    if name in _DTYPE_ATTRIBUTES:
        value = _DTYPE_ATTRIBUTES[name] if value is None else value
        value = (CODES[_DTYPE_NAMES[value]] if value in _DTYPE_NAMES else value) - CODES["float32"]
    if isinstance(value, float) or name in _FLOAT_SCALARS:
        return f"{name}_f", float(value)
    return f"{name}_{'s' if isinstance(value, str) else 'i'}", value


def _export(op: str, node: str, notes: list[str], graph: Any, *values: Any) -> Any:
    schema = internals.get_schema(op, "")
    renamed = dict(note.split("=") for note in notes if "=" in note)
    inputs, attributes = [], []
    for argument, value in zip(schema.arguments, values, strict=True):
        what = f"`{argument.name}` of {op}"
        if f"-{argument.name}" in notes:
            if _constant(value, what) != argument.default_value:
                raise RuntimeError(f"The node {node} has no place for {what}.")
        elif "Tensor" not in str(argument.type):
            name = renamed.get(argument.name, argument.name)
            attributes.append(_attribute(name, _constant(value, what)))
        elif value.node().mustBeNone():
            inputs.append(graph.op("Constant", value_t=torch.empty(0)))
        else:
            inputs.append(value)
    return graph.op(f"npu::{node}", *inputs, **dict(attributes), outputs=len(schema.returns))


def register() -> None:
    for line in tables.lines(__file__, "nodes.txt"):
        name, node, *notes = line.split()
        symbolic = functools.partial(_export, f"npu::{name}", node, notes)
        _ONNX.register_custom_op_symbolic(f"npu::{name}", symbolic, 1)
