"""The vendor's functions that act on a tensor's storage."""

from collections.abc import Sequence

import torch

from cardless import _C
from cardless._api import devices, sharing
from torch_npu._formats import get_npu_format

# A tensor that was moved into a larger buffer keeps its address and its own size in this attribute.
_OWN_SIZE = "_npu_storage_size"


def get_storage_size(self: torch.Tensor) -> int:
    """Returns the number of elements in the tensor's storage. No format adds padding here."""
    get_npu_format(self)
    whole = self.untyped_storage().nbytes() // self.itemsize
    address, size = getattr(self, _OWN_SIZE, (None, whole))
    return size if address == self.data_ptr() else whole


def move_into(tensor: torch.Tensor, place: torch.Tensor) -> None:
    """Makes `tensor` use the memory of `place`, which is a flat slice of a buffer."""
    old, start = tensor.untyped_storage(), place.storage_offset() * place.itemsize
    if 0 < tensor.nbytes == old.nbytes() and old.data_ptr() != place.data_ptr():
        # The card redirects the storage itself, so the tensor's existing views move with it.
        part = place.untyped_storage()[start : start + place.nbytes]
        _C.swap_memory(old, part)
    tensor.data = place.view(tensor.shape)
    setattr(tensor, _OWN_SIZE, (tensor.data_ptr(), place.numel()))


def npu_change_data_ptr(dst: torch.Tensor, src: torch.Tensor, index: int) -> int:
    """Makes `dst` and its views use the elements of `src` from `index` on."""
    get_npu_format(dst)
    if (dst.device, dst.dtype) != (src.device, src.dtype):
        raise RuntimeError(
            f"dst is {dst.dtype} on {dst.device}, but src is {src.dtype} on {src.device}."
        )
    if not (dst.is_contiguous() and src.is_contiguous()):
        raise RuntimeError("dst and src must be contiguous.")
    if not 0 <= index <= src.numel() - dst.numel():
        raise RuntimeError(f"{dst.numel()} elements from {index} do not fit in {src.numel()}.")
    move_into(dst, src.detach().view(-1).narrow(0, index, dst.numel()))
    return 0


def erase_stream(tensor: torch.Tensor, stream: torch.Stream) -> None:
    """Undoes `record_stream`, for a caller that has ordered the streams itself."""
    get_npu_format(tensor)
    _C.erase_stream(tensor, stream)


def empty_with_swapped_memory(
    size: Sequence[int], *, dtype: torch.dtype | None = None, device: devices.DeviceLike = None
) -> torch.Tensor:
    """Returns a device tensor that lies in host memory, and takes none of the card's."""
    like = torch.empty(size, dtype=dtype, device="meta")
    index = devices.checked_index(device)
    if like.numel() == 0:
        return torch.empty_like(like, device=index)
    nbytes = like.nbytes
    memory = sharing.tensor_over(sharing.new_memory("swapped", nbytes), nbytes, index)
    tensor = memory.view(like.dtype).view(like.shape).detach()
    if torch.are_deterministic_algorithms_enabled():  # In this mode `empty` may fill new memory.
        tensor.copy_(tensor.new_empty(()))
    return tensor
