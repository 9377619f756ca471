"""The function by which checkpoints from before torch_npu 2.1 name their tensors."""

from collections.abc import Sequence
from typing import Any

import torch

from cardless._torch import internals
from torch_npu import _formats


def _rebuild_npu_tensor(
    storage: Any,
    storage_offset: int,
    size: Sequence[int],
    stride: Sequence[int],
    requires_grad: bool,
    backward_hooks: Any,
    npu_storage_info: int | bool,
) -> torch.Tensor:
    """Rebuilds a tensor of the card from a storage that such a file has on the CPU.

    `npu_storage_info` is its format, or a bool for a plain one.
    """
    rebuild: Any = torch._utils._rebuild_tensor_v2
    tensor: torch.Tensor = rebuild(storage, storage_offset, size, stride, False, backward_hooks)
    if tensor.is_cpu and not internals.has_map_location():
        tensor = tensor.to("npu")
    if tensor.device.type == "npu" and not isinstance(npu_storage_info, bool):
        tensor = _formats.npu_format_cast(tensor, npu_storage_info)
    return tensor.requires_grad_(requires_grad)
