"""Saves a call that went wrong, and runs it again."""

import os
import pickle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cardless import _files
from cardless._api.devices import device_type
from cardless._checks import rules
from cardless._torch.internals import tree_leaves, tree_map_only
from cardless.debug import _operators
from cardless.debug._calls import ObservedCall, joined, split
from cardless.debug._comparison import Tolerance, compare
from cardless.debug._operators import Function
from cardless.debug._snapshots import Snapshot, privately, snapshots_in
from cardless.debug._tracking import track

Replayed = tuple[bool, tuple[Any, ...], dict[str, Any], Any]
# A dump records whether each tensor was on the host, its strides and its offset, since a fault may
# depend on them.
_Layout = tuple[bool, tuple[int, ...] | None, int]


def dump(call: ObservedCall, inputs: Path, outputs: Path) -> None:
    """Saves a call. The inputs are those from before it, so an in-place call can be repeated."""
    with privately():
        args, kwargs = split(call.on_host())
        layouts = [(s.device.type == "cpu", s.stride, s.offset) for s in snapshots_in(call.inputs)]
        _files.write_report(
            inputs, pickle.dumps({"args": args, "kwargs": kwargs, "layouts": layouts})
        )
        _files.write_report(
            outputs, pickle.dumps(tree_map_only(Snapshot, Snapshot.on_host, call.outputs))
        )


def compare_for_single_op(
    inputs_data_save_path: str | os.PathLike[str], op_func: Function, atol: float, rtol: float
) -> Replayed:
    """Replays a dump. Returns whether it matches the CPU, its args and kwargs, and its result."""
    tolerance = Tolerance(atol, rtol)
    call = _load(inputs_data_save_path, op_func)
    agrees = compare(call, _operators.name_of(op_func), tolerance, verbose=True, say=print)
    return bool(agrees), *split(call.arguments), call.result


def nan_inf_track_for_single_op(
    inputs_data_save_path: str | os.PathLike[str], op_func: Function
) -> Replayed:
    """Replays a dump. Returns whether it has a NaN or an infinity, its args, kwargs and result."""
    call = _load(inputs_data_save_path, op_func)
    return track(call, _operators.name_of(op_func), print), *split(call.arguments), call.result


def _load(path: str | os.PathLike[str], function: Function) -> ObservedCall:
    with privately(), rules.lifted():
        saved = pickle.loads(Path(path).read_bytes())
        if not isinstance(saved, dict) or not {"args", "kwargs"} <= saved.keys():
            raise ValueError(f"{path} holds no arguments. Pass the file named OP_inputs.pkl.")
        arguments = joined(saved["args"], saved["kwargs"])
        tensors = [leaf for leaf in tree_leaves(arguments) if isinstance(leaf, Tensor)]
        # A dump from the vendor's own tool has no layouts.
        layouts = saved.get("layouts", [(False, None, 0)] * len(tensors))
        placed = {id(t): _place(t, layout) for t, layout in zip(tensors, layouts, strict=True)}
    return ObservedCall(
        function, tree_map_only(Tensor, lambda tensor: placed[id(tensor)], arguments)
    )


def _place(tensor: Tensor, layout: _Layout) -> Tensor:
    is_on_host, strides, offset = layout
    device = "cpu" if is_on_host else device_type()
    if strides is None or not tensor.numel():
        return tensor.to(device)
    axes = list(zip(tensor.shape, strides, strict=True))
    span = offset + 1 + sum((size - 1) * stride for size, stride in axes)
    storage = torch.zeros(span, dtype=tensor.dtype, device="cpu")
    once = tensor[tuple(slice(None if stride else 1) for _, stride in axes)]
    storage.as_strided(once.shape, strides, offset).copy_(once)
    return storage.to(device).as_strided(tensor.shape, strides, offset)
