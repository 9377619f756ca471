"""Mends AOTAutograd's handling of streams, which fails on graphs that have a backward pass."""

import contextlib
from collections.abc import Iterator
from typing import Any

from torch._functorch._aot_autograd import streams
from torch._functorch._aot_autograd.utils import _is_tangent


def _awaited_inputs(graph: Any) -> dict[Any, list[Any]]:
    """PyTorch's would have a wait in the forward pass depend on the gradients that come in."""
    return {
        wait: [node for node in nodes if not _is_tangent(node)]
        for wait, nodes in _PRESENT["_collect_wait_stream_forward_deps"](graph).items()
    }


_MENDED = {
    "_collect_wait_stream_forward_deps": _awaited_inputs,
    # It only places frees among streams, and would ask Triton for the device's rates.
    "get_roofline_estimate": lambda node: 1.0,
}
# Not every release has each.
_PRESENT = {name: vars(streams)[name] for name in _MENDED if name in vars(streams)}


@contextlib.contextmanager
def mended() -> Iterator[None]:
    vars(streams).update({name: _MENDED[name] for name in _PRESENT})
    try:
        yield
    finally:
        vars(streams).update(_PRESENT)
