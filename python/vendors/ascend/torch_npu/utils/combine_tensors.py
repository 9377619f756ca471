"""Packs many tensors into one flat buffer."""

from collections.abc import Sequence

import torch

from torch_npu._storages import move_into


def npu_combine_tensors(
    list_of_tensor: Sequence[torch.Tensor], require_copy_value: bool = True
) -> torch.Tensor | None:
    """Moves the tensors into a new buffer and returns it, or None if they have no elements."""
    for tensor in list_of_tensor:
        if not isinstance(tensor, torch.Tensor) or tensor.device.type != "npu":
            raise RuntimeError("Only tensors on the NPU can be combined.")
        if tensor.dtype != list_of_tensor[0].dtype:
            raise RuntimeError("Only tensors of one dtype can be combined.")
        if tensor.is_sparse or not tensor.is_contiguous():
            raise RuntimeError("Only dense, contiguous tensors can be combined.")
    sizes = [tensor.numel() for tensor in list_of_tensor]
    if not any(sizes):
        return None
    combined = list_of_tensor[0].new_zeros(sum(sizes))
    for tensor, part in zip(list_of_tensor, combined.split(sizes), strict=True):
        move_into(tensor, part.copy_(tensor.detach().view(-1)) if require_copy_value else part)
    return combined


def get_part_combined_tensor(
    combined_tensor: torch.Tensor | None, index: int, size: int
) -> torch.Tensor | None:
    if combined_tensor is None or size == 0:
        return None
    return combined_tensor.narrow(0, index, size)


def is_combined_tensor_valid(
    combined_tensor: torch.Tensor | None, list_of_tensor: Sequence[torch.Tensor | None]
) -> bool:
    """Returns whether each of the tensors still lies in the buffer."""
    if combined_tensor is None:
        return not list_of_tensor
    start = combined_tensor.data_ptr()
    return all(
        tensor is not None
        and not tensor.is_sparse
        and tensor.is_contiguous()
        and start <= tensor.data_ptr() < start + combined_tensor.nbytes
        for tensor in list_of_tensor
    )
