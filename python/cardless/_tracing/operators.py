"""The facts about a plugin's operator that the tracers' hooks share."""

from typing import Any

import torch

from cardless import _C
from cardless._torch import compiler_patches
from cardless._torch.internals import OpOverload


def is_defined_by_plugin(name: str) -> bool:
    is_foreign = name.startswith(("aten::", "prims::", "prim::")) or _C.is_external(name)
    return not is_foreign and _C.find_form(name) is not None


def is_own(op: Any) -> bool:
    """Returns whether a plugin defines `op`, so that no library knows its results."""
    return isinstance(op, OpOverload) and is_defined_by_plugin(op.name())


def by_name(op: OpOverload, args: Any, kwargs: Any) -> dict[str, Any]:
    """Returns all the arguments of a call in the schema's order, defaults included."""
    return {
        parameter.name: args[i]
        if i < len(args)
        else kwargs.get(parameter.name, parameter.default_value)
        for i, parameter in enumerate(op._schema.arguments)
    }


def aliased(op: OpOverload, arguments: dict[str, Any]) -> list[Any]:
    """Returns, for each result, the argument that it aliases, or None if it is a new tensor."""

    def find(destination: _C.Destination) -> Any:
        given = list(arguments.values())[destination.argument]
        return given if destination.item is None else given[destination.item]

    form = _C.find_form(op.name())
    return [each and find(each) for each in form.destinations] if form else []


def as_returned(results: list[Any]) -> Any:
    """Packs results as an operator returns them: None, a single value or a tuple."""
    return None if not results else results[0] if len(results) == 1 else tuple(results)


def memory_order(tensor: torch.Tensor) -> list[int]:
    """Returns the dimensions of a tensor with concrete sizes, from the outermost in memory."""
    return sorted(range(tensor.dim()), key=lambda d: (-tensor.stride(d), tensor.size(d) == 1))


def check_declarations(op: OpOverload, form: _C.Form, rehearsal: _C.Rehearsal) -> None:
    """Raises if the plan does something that a traced graph would lose."""
    for index in rehearsal.written_arguments:
        parameter = op._schema.arguments[index]
        if not parameter.is_write and index not in form.hidden_writes:
            raise RuntimeError(
                f"{op.name()} overwrites `{parameter.name}`, and a traced graph would lose that "
                f'write. Declare it in the plugin: kWrites = "{parameter.name}".'
            )
    if rehearsal.draws and torch.Tag.nondeterministic_seeded not in op.tags:
        raise RuntimeError(
            f"{op.name()} draws random numbers, and a traced graph would repeat them. "
            f"Declare it in the plugin that defines the operator: kRandom = true."
        )


def protect_from_graph_passes(op: OpOverload) -> None:
    """Adds `op` to the lists that PyTorch's graph passes consult instead of tags and schemas."""
    if torch.Tag.nondeterministic_seeded in op.tags:
        rand_ops = compiler_patches.RANDOM_OPERATORS.get()
        if op.overloadpacket not in rand_ops:
            rand_ops.append(op.overloadpacket)
    if (form := _C.find_form(op.name())) is not None and form.hidden_writes:
        # Otherwise a call whose results are not used is removed as dead code.
        torch.fx.node.has_side_effect(op)
