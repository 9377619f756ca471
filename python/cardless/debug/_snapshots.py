"""Copies tensors without the program, the rules or the sanitizer noticing."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from cardless import _C
from cardless._torch import internals
from cardless._torch.internals import no_dispatch, tree_leaves, tree_map_only


@contextlib.contextmanager
def privately() -> Iterator[None]:
    """Hides a tool's own operators from every mode, including another tool's."""
    with no_dispatch(), internals.DisableTorchFunction(), torch.no_grad():
        yield


class Snapshot:
    """A tensor at one moment. `values` is a copy on the host, or None if it was not read."""

    def __init__(self, tensor: Tensor, is_read: bool) -> None:
        self.tensor = tensor
        self.dtype, self.device, self.numel = tensor.dtype, tensor.device, tensor.numel()
        self.shape = None if tensor.is_nested else tensor.shape
        is_plain = tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized)
        self.stride = tensor.stride() if is_plain else None
        self.offset = int(tensor.storage_offset()) if is_plain else 0
        self.is_contiguous = is_plain and tensor.is_contiguous()
        self.values = None
        if (is_read or not is_plain) and not tensor.is_meta:
            self.values = _C.call_unseen(lambda: tensor.to("cpu", copy=True))

    def on_host(self) -> Tensor:
        """Returns a new CPU copy, with zeros if the values were not read."""
        if self.values is None:
            return torch.zeros(self.shape or (), dtype=self.dtype, device="cpu")
        return self.values.clone()


def snapshots_in(tree: Any) -> list[Snapshot]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Snapshot)]


def snapshot(tree: Any, is_read: bool = True) -> Any:
    return tree_map_only(Tensor, lambda tensor: Snapshot(tensor, is_read), tree)


def numbers(values: Tensor) -> Tensor:
    """Converts values to a layout and a dtype that all of the CPU's kernels accept."""
    if values.is_nested:
        values = torch.cat([part.flatten() for part in values.unbind()])
    values = values.dequantize() if values.is_quantized else values.to_dense()
    if values.is_complex():
        return values.to(torch.promote_types(values.dtype, torch.complex64))
    return values.float() if values.is_floating_point() and values.itemsize < 4 else values
