"""Reads from a functional graph whether a replay of its capture would compute the same."""

from typing import NamedTuple

import torch
from torch.fx import GraphModule, Node

from cardless._torch import internals

# Dynamo passes a float that varies as a CPU tensor, and these operators read it as a number.
_ARITHMETIC = [torch.ops.aten.add, torch.ops.aten.div, torch.ops.aten.mul, torch.ops.aten.sub]


class Facts(NamedTuple):
    device: int | None  # It is None unless all the work is on one stream of one device.
    needs_host: bool  # Whether a replay would leave out something that the host does.
    overwritten: frozenset[int]  # The indices of the inputs that the graph writes to.
    # Whether it has a view that counts from the start of a storage, and so would have other
    # elements in a copy of an input.
    reads_storages: bool


def _tensors(*nodes: Node) -> list[torch.Tensor]:
    values = internals.tree_leaves([node.meta.get("val") for node in nodes])
    return [value for value in values if isinstance(value, torch.Tensor)]


def _needs_host(node: Node) -> bool:
    """Arithmetic on scalars is exempt, since a capture is kept for each value of those."""
    results, inputs = _tensors(node), _tensors(*node.all_input_nodes)
    if any(tensor.is_cpu and tensor.dim() > 0 for tensor in results):
        return True
    if any(tensor.is_cpu for tensor in results) or node.meta.get("unbacked_bindings"):
        draws = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        return draws or not all(tensor.is_cpu for tensor in inputs)
    uploads = bool(results) and any(tensor.is_cpu for tensor in inputs)
    return uploads and getattr(node.target, "overloadpacket", None) not in _ARITHMETIC


def _chooses_streams(node: Node) -> bool:
    is_wait = getattr(node.target, "namespace", "") == "streams"
    return is_wait or bool(node.meta.get("custom", {}).get("stream"))


def _is_overwritten(node: Node) -> bool:
    """In a functional graph, only the final copies into the inputs write to anything."""
    return any(
        isinstance(user.target, internals.OpOverload)
        and user.target._schema.is_mutable
        and user.args[0] is node
        for user in node.users
    )


def read(root: GraphModule) -> Facts:
    *nodes, output = root.graph.nodes
    inputs = [node for node in nodes if node.op == "placeholder"]
    overwritten = {index: node for index, node in enumerate(inputs) if _is_overwritten(node)}
    made = [node for node in output.all_input_nodes if node.op != "placeholder"]
    # A replay hands out plain views of the device's memory, and nothing else.
    visible = _tensors(*made, *overwritten.values())
    is_plain = not any(tensor.is_cpu or tensor.is_conj() or tensor.is_neg() for tensor in visible)
    devices = {tensor.device.index for tensor in _tensors(*nodes) if not tensor.is_cpu}
    has_one_stream = len(devices) == 1 and not any(map(_chooses_streams, nodes))
    return Facts(
        device=devices.pop() if has_one_stream else None,
        needs_host=not is_plain or any(map(_needs_host, nodes)),
        overwritten=frozenset(overwritten),
        reads_storages=any(node.target is torch.ops.aten.as_strided.default for node in nodes),
    )
