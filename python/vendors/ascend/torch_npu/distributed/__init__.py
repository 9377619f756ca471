"""The functions that the vendor adds to torch.distributed."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

__all__ = [
    "_is_support_hccl_comm_name",
    "all_gather_into_tensor_uneven",
    "is_hccl_available",
    "reduce_scatter_tensor_uneven",
    "reinit_process_group",
]

_make_hccl_premul_sum = vars(dist)["_make_nccl_premul_sum"]


def is_available() -> bool:
    return True


def is_hccl_available() -> bool:
    return True


def _is_support_hccl_comm_name() -> bool:
    return True


def reinit_process_group(
    group: dist.ProcessGroup | None = None, rebuild_link: bool = True
) -> dist.ProcessGroup | None:
    """Connects the ranks of `group` anew, or those of every group if `rebuild_link` is false.

    Unlike on the card, it waits until the other ranks have called it too.
    """
    group = group or dist.distributed_c10d._get_default_group()
    npu = torch.device("npu")
    for each in [group] if rebuild_link else list(dist.distributed_c10d._world.pg_map):
        backend = each._get_backend(npu) if npu in each._device_types else None
        if reconnect := getattr(backend, "_reconnect", None):
            reconnect()
    return group if rebuild_link else None


def _call(
    method: str, group: dist.ProcessGroup | None, async_op: bool, *arguments: Any
) -> dist.Work | None:
    if dist.distributed_c10d._rank_not_in_group(group):
        dist.distributed_c10d._warn_not_in_group(method.strip("_"))
        return None
    backend = (group or dist.distributed_c10d._get_default_group())._get_backend(
        torch.device("npu")
    )
    work: dist.Work = getattr(backend, method)(*arguments)
    if async_op:
        return work
    work.wait()
    return None


def all_gather_into_tensor_uneven(
    output: torch.Tensor,
    input: torch.Tensor,
    output_split_sizes: Sequence[int] | None = None,
    group: dist.ProcessGroup | None = None,
    async_op: bool = False,
) -> dist.Work | None:
    """Gathers tensors of different lengths. Rank i contributes `output_split_sizes[i]` rows."""
    return _call("_all_gather_uneven", group, async_op, output, input, output_split_sizes or [])


def reduce_scatter_tensor_uneven(
    output: torch.Tensor,
    input: torch.Tensor,
    input_split_sizes: Sequence[int] | None = None,
    op: Any = dist.ReduceOp.SUM,
    group: dist.ProcessGroup | None = None,
    async_op: bool = False,
) -> dist.Work | None:
    """Reduces and scatters parts of different lengths. Rank i gets `input_split_sizes[i]` rows."""
    return _call(
        "_reduce_scatter_uneven", group, async_op, output, input, input_split_sizes or [], op
    )
