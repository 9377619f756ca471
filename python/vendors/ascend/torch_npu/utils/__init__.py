"""`torch_npu.utils`."""

import importlib
from typing import Any

from torch_npu.npu.utils import get_cann_version
from torch_npu.utils.affinity import reset_thread_affinity, set_thread_affinity
from torch_npu.utils.asd_detector import register_asd_hook, set_asd_loss_scale
from torch_npu.utils.combine_tensors import (
    get_part_combined_tensor,
    is_combined_tensor_valid,
    npu_combine_tensors,
)
from torch_npu.utils.serialization import save_async

__all__ = [
    "get_cann_version",
    "get_part_combined_tensor",
    "is_combined_tensor_valid",
    "npu_combine_tensors",
    "register_asd_hook",
    "reset_thread_affinity",
    "save_async",
    "set_asd_loss_scale",
    "set_thread_affinity",
]


def __getattr__(name: str) -> Any:
    # It loads on first use, since it would slow down every `import torch`.
    if name == "FlopsCounter":
        return importlib.import_module(f"{__name__}.flops_count").FlopsCounter
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
