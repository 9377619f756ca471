"""The transfers under `nn.DataParallel`, which PyTorch has only for CUDA."""

import types
from collections.abc import Sequence

import torch
from torch.nn.parallel import comm

from cardless._api import streams
from cardless._torch import backports, patches

Tensors = Sequence[torch.Tensor]
Streams = Sequence[torch.Stream | None] | None


def _device(index: int) -> torch.device:
    return torch.device("cpu") if index < 0 else torch.device("musa", index)


def _broadcast(tensor: torch.Tensor, devices: Sequence[int]) -> Tensors:
    return [tensor.to(_device(index), non_blocking=True) for index in devices]


def _broadcast_out(tensor: torch.Tensor, out: Tensors) -> Tensors:
    return [target.copy_(tensor, non_blocking=True) for target in out]


def _broadcast_coalesced(tensors: Tensors, devices: Sequence[int], size: int) -> list[Tensors]:
    """Copies each tensor separately. Coalescing into buffers of `size` would save no time here."""
    if any(tensor.device != _device(devices[0]) for tensor in tensors):
        raise RuntimeError(f"All tensors must be on devices[0]: {devices[0]}")
    return [[t.to(_device(index), non_blocking=True) for t in tensors] for index in devices]


def _scatter(
    tensor: torch.Tensor,
    devices: Sequence[int],
    sizes: Sequence[int] | None,
    dim: int,
    on: Streams,
) -> Tensors:
    if sizes is not None and len(sizes) != len(devices):
        raise RuntimeError(f"There are {len(sizes)} chunk_sizes for {len(devices)} devices")
    chunks = tensor.chunk(len(devices), dim) if sizes is None else tensor.split(list(sizes), dim)
    moved = []
    for i, chunk in enumerate(chunks):
        with streams.stream(on[i] if on else None):
            moved.append(chunk.to(_device(devices[i]), non_blocking=True))
    return moved


def _scatter_out(tensor: torch.Tensor, out: Tensors, dim: int, on: Streams) -> Tensors:
    for i, chunk in enumerate(tensor.split([target.size(dim) for target in out], dim)):
        with streams.stream(on[i] if on else None):
            out[i].copy_(chunk, non_blocking=True)
    return out


def _gather(tensors: Tensors, dim: int, destination: int) -> torch.Tensor:
    return torch.cat([tensor.to(_device(destination)) for tensor in tensors], dim)


def _gather_out(tensors: Tensors, out: torch.Tensor, dim: int) -> torch.Tensor:
    return torch.cat([tensor.to(out.device) for tensor in tensors], dim, out=out)


def install() -> None:
    why = "nn.DataParallel needs these transfers, which PyTorch has only for CUDA."
    patches.add(torch._C, "_broadcast", _broadcast, why)
    patches.add(torch._C, "_broadcast_out", _broadcast_out, why)
    patches.add(torch._C, "_broadcast_coalesced", _broadcast_coalesced, why)
    patches.add(torch._C, "_scatter", _scatter, why)
    patches.add(torch._C, "_scatter_out", _scatter_out, why)
    patches.add(torch._C, "_gather", _gather, why)
    patches.add(torch._C, "_gather_out", _gather_out, why)
    backports.run_replicas_on_device()
    why = "nn.DataParallel would warn that NCCL is absent."
    patches.patch(comm, "nccl", types.SimpleNamespace(is_available=lambda tensors: False), why)
