"""Undoes the copies that functionalization makes of tensors that the program writes in place.

Without this, a compiled step that stores one token would need room for a second KV cache.
"""

import operator
from collections import defaultdict
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.multiprocessing.reductions import StorageWeakRef

from cardless._torch.compiler_internals import (
    auto_functionalized_v2,
    clone_preserve_strides,
    triton_kernel_wrapper_functional,
    triton_kernel_wrapper_mutation,
)
from cardless._torch.internals import tree_leaves

aten = torch.ops.aten
_IN_PLACE = {
    aten.index_copy.default: aten.index_copy_.default,
    aten.index_put.default: aten.index_put_.default,
}


def _storage(node: object) -> StorageWeakRef | None:
    value = node.meta.get("val") if isinstance(node, Node) else None
    is_plain = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return StorageWeakRef(value.untyped_storage()) if is_plain and value is not None else None


class _Memory:
    """Knows which nodes of a functional graph are views of the same storage."""

    def __init__(self, graph: Graph) -> None:
        self._places = {node: place for place, node in enumerate(graph.nodes)}
        self._views: defaultdict[StorageWeakRef | None, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            self._views[_storage(node)].append(node)

    def _users(self, node: Node | None) -> set[Node]:
        return {user for view in self._views[_storage(node)] for user in view.users}

    def may_overwrite(self, call: Node, base: Node, result: Node | None) -> bool:
        """Returns whether `call` may update `base` in place, instead of returning a copy."""
        if _storage(base) is None or _storage(result) is None:
            return False
        later = [user for user in self._users(base) if self._places[user] > self._places[call]]
        if self._views[_storage(base)][0].op == "call_function":
            return not later
        # A graph input may be overwritten only if the result is copied back into it anyway, and is
        # not also returned as a separate tensor.
        is_copied_back = [
            user.target is aten.copy_.default and user.args[:2] == (base, result) for user in later
        ] == [True]
        return is_copied_back and all(user.op != "output" for user in self._users(result))


def _item(call: Node, index: int | str) -> Node | None:
    items = (user for user in call.users if user.target is operator.getitem)
    return next((item for item in items if item.args[1] == index), None)


def _launch_triton(
    *, kwargs: dict[str, Any], tensors_to_clone: list[str], **launch: Any
) -> dict[str, Any]:
    """Works as PyTorch's functional form does, but also returns the tensors it did not clone."""
    arguments = kwargs | {name: clone_preserve_strides(kwargs[name]) for name in tensors_to_clone}
    triton_kernel_wrapper_mutation(kwargs=arguments, **launch)
    return arguments


def restore_writes(graph: Graph) -> None:
    memory = _Memory(graph)
    for call in graph.nodes:
        if call.target is auto_functionalized_v2:
            # The call's results are the operator's own, and then the new value of each base.
            bases = call.kwargs["_all_bases"]
            first = len(call.meta["val"]) - len(bases)
            cloned = tuple(
                i
                for i, base in enumerate(bases)
                if not memory.may_overwrite(call, base, _item(call, first + i))
            )
            call.update_kwarg("_only_clone_these_bases", cloned)
        elif call.target is triton_kernel_wrapper_functional:
            names = [
                name
                for name in call.kwargs["tensors_to_clone"]
                if not memory.may_overwrite(call, call.kwargs["kwargs"][name], _item(call, name))
            ]
            call.update_kwarg("tensors_to_clone", names)
            call.target = _launch_triton
        elif call.target in _IN_PLACE:
            base, *others = call.all_input_nodes
            # A set compares hashes first. A storage's own `==` raises if it is given None.
            shares_memory = _storage(base) in set(map(_storage, others))
            is_read_too = shares_memory or base in tree_leaves(call.args[1:])
            has_same_layout = str(base.meta["val"].stride()) == str(call.meta["val"].stride())
            if has_same_layout and not is_read_too and memory.may_overwrite(call, base, call):
                call.target = _IN_PLACE[call.target]
