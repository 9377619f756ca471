"""Tracks which module an operator belongs to, in the forward and in the backward pass."""

import dataclasses
import threading
from typing import Any

import torch

from cardless._torch import internals
from cardless._torch.internals import tree_leaves

_OWNER = "cardless.module"


@dataclasses.dataclass(eq=False)
class ModuleInfo:
    """One call of a module or, if it `is_leaf`, of an operator."""

    name: str
    father: "ModuleInfo | None"
    is_leaf: bool = False
    is_forward: bool = True
    children: list["ModuleInfo"] = dataclasses.field(default_factory=list, init=False, repr=False)

    def name_with_prefix(self) -> str:
        prefix = self.father.name_with_prefix() if self.father else ""
        return f"{prefix}/{self.name}" if prefix else self.name

    def full_name(self) -> str:
        owner = self.father if self.is_leaf and self.father else self
        return self.name_with_prefix() + ("(forward)" if owner.is_forward else "(backward)")


class _Running(threading.local):
    def __init__(self) -> None:
        # Each running module is paired with the sequence number of the first autograd node that it
        # can make.
        self.calls: list[tuple[ModuleInfo, int]] = []


_running = _Running()


def open_module_tracker(module: torch.nn.Module) -> None:
    """Prefixes each operator's name in the reports with the classes of the modules that run it."""
    for part in module.modules():
        if _enter not in part._forward_pre_hooks.values():
            part.register_forward_pre_hook(_enter, prepend=True)
            part.register_forward_hook(_leave, always_call=True)


def located(op_name: str) -> str:
    """Returns an operator's full name, such as `Net/Linear/torch.ops.aten.addmm(forward)`."""
    node: Any = internals.current_autograd_node()
    if _running.calls:
        owner = _running.calls[-1][0]
    elif node:
        owner = ModuleInfo(node.metadata.get(_OWNER, ""), None, is_forward=False)
    else:
        owner = None
    return ModuleInfo(op_name, owner, is_leaf=True).full_name()


def _enter(module: torch.nn.Module, inputs: Any) -> None:
    father = _running.calls[-1][0] if _running.calls else None
    call = ModuleInfo(type(module).__name__, father)
    if father:
        father.children.append(call)
    _running.calls.append((call, internals.autograd_sequence_number()))


def _leave(module: torch.nn.Module, inputs: Any, output: Any) -> None:
    """Tags the module's autograd nodes with its name.

    A backward hook would be simpler, but PyTorch forbids those on in-place modules.
    """
    if not _running.calls:  # A global hook raised before `_enter` ran.
        return
    call, first = _running.calls.pop()
    name = call.name_with_prefix()
    pending: list[Any] = [t.grad_fn for t in tree_leaves(output) if isinstance(t, torch.Tensor)]
    visited = set()
    while pending:
        node = pending.pop()
        if node is not None and node not in visited and node._sequence_nr() >= first:
            visited.add(node)
            node.metadata.setdefault(_OWNER, name)  # An inner module's tag takes precedence.
            pending += [following for following, _ in node.next_functions]
