"""A pytest plugin that saves the calls which the operators' own tests make of the plugins.

The tests of tracing take their samples from there, so a new operator needs no second list of them.
"""

import collections
import contextlib
import os

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

import cardless

MOST_SAMPLES = 40  # For each overload.
MOST_BYTES = 8 << 20  # For each sample.

samples = collections.defaultdict(dict)


def _kind(value):
    """Calls that differ only in their values or their sizes are of one kind."""
    if isinstance(value, torch.Tensor):
        order = sorted(range(value.dim()), key=value.stride)
        return value.is_floating_point(), value.device.type, *order, value.numel() == 0
    return None if isinstance(value, float) else repr(value)


def _saved(tensor):
    return {
        "storage": torch.empty(0, dtype=torch.uint8, device=tensor.device)
        .set_(tensor.untyped_storage())
        .to("cpu", copy=True),
        "view": (tensor.shape, tensor.stride(), tensor.storage_offset()),
        "dtype": tensor.dtype,
        "device": tensor.device.type,
    }


def restored(sample):
    """The arguments of a saved call, in new tensors with the layouts that they had."""

    def tensor(saved):
        storage = saved["storage"].to(saved["device"], copy=True).untyped_storage()
        empty = torch.empty(0, dtype=saved["dtype"], device=saved["device"])
        return empty.set_(storage, saved["view"][2], *saved["view"][:2])

    def is_saved(value):
        return isinstance(value, dict) and "storage" in value

    return tree_map(lambda x: tensor(x) if is_saved(x) else x, sample, is_leaf=is_saved)


def _is_recordable(leaves):
    tensors = [x for x in leaves if isinstance(x, torch.Tensor)]
    return (
        all(type(x) in (torch.Tensor, torch.nn.Parameter) for x in tensors)
        and all(x.layout == torch.strided and not (x.is_meta or x.is_nested) for x in tensors)
        and (not tensors or any(x.device.type == "npu" for x in tensors))
        and sum(x.untyped_storage().nbytes() for x in tensors) <= MOST_BYTES
        and not any(isinstance(x, torch.Generator) for x in leaves)
    )


class Recorder(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        call = args, kwargs or {}
        leaves = tree_leaves(call)
        if cardless._C.find_form(op.name()) is None or not _is_recordable(leaves):
            return op(*call[0], **call[1])
        known, kind = samples[op.name()], tuple(map(_kind, leaves))
        if kind in known or len(known) >= MOST_SAMPLES:
            return op(*call[0], **call[1])
        sample = tree_map_only(torch.Tensor, _saved, call)
        results = op(*call[0], **call[1])
        torch.npu.synchronize()  # A call with a bad value raises here, and is not kept.
        known[kind] = sample
        return results


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    # Recording waits for the device, which a test that holds its stream would never allow.
    holds = "held_stream" in item.function.__code__.co_names
    with contextlib.nullcontext() if holds else Recorder():
        return (yield)


def pytest_sessionfinish():
    kept = {name: list(known.values()) for name, known in samples.items() if known}
    torch.save(kept, os.environ["RECORDED_CALLS"])
