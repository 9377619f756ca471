"""`torch.npu.utils`."""

import math
import re
import warnings

import torch
from _cardless_ascend import releases

from cardless import _C
from cardless._api.devices import (
    current_device,
    device,
    device_of,
    is_bf16_supported,
    set_device,
    synchronize,
)
from cardless._api.sharing import ipc_collect
from cardless._api.streams import (
    StreamContext,
    current_stream,
    default_stream,
    get_sync_debug_mode,
    set_stream,
    set_sync_debug_mode,
    stream,
)
from torch_npu.npu._chip import get_soc_version
from torch_npu.npu._recovery import check_uce_in_memory, stress_detect
from torch_npu.npu.npu_config import finalize_dump, init_dump, set_dump, set_op_timeout_ms

__all__ = [
    "StreamContext",
    "check_uce_in_memory",
    "clear_npu_overflow_flag",
    "current_blas_handle",
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_of",
    "finalize_dump",
    "get_npu_overflow_flag",
    "get_soc_version",
    "get_sync_debug_mode",
    "init_dump",
    "ipc_collect",
    "is_bf16_supported",
    "set_device",
    "set_dump",
    "set_op_timeout_ms",
    "set_stream",
    "set_sync_debug_mode",
    "stream",
    "stress_detect",
    "synchronize",
]

_CANN_MODULES = ("CANN", "RUNTIME", "COMPILER", "HCCL", "TOOLKIT", "OPP", "OPP_KERNEL", "DRIVER")


def get_cann_version(module: str = "CANN") -> str:
    """Returns the toolkit's version, or "" for a module that the toolkit lacks."""
    return releases.imitated().cann if module in _CANN_MODULES else ""


def _is_gte_cann_version(version: str, module: str = "CANN") -> bool:
    def numbers(text: str) -> list[int]:
        # Only the numbers before a letter count, so "8.1.RC1" compares as 8.1.
        return [int(number) for number in re.findall(r"\d+", re.split("[A-Za-z]", text)[0])]

    return numbers(get_cann_version(module)) >= numbers(version)


def current_blas_handle() -> None:
    """Only warns, as the vendor's function does."""
    warnings.warn("An NPU has no BLAS handle.", stacklevel=2)


def is_support_inf_nan() -> bool:
    """Returns whether results can be infinite or NaN. Otherwise the chip saturates them."""
    return not _C.settings().saturates


def _overflow_flag(clears: bool, index: int | None = None) -> bool:
    index = current_device() if index is None else index
    synchronize(index)
    return _C.read_overflow_flag(index, clears)


def npu_check_overflow(grad: float | torch.Tensor) -> bool:
    """Returns whether `grad` has an infinity or a NaN. On a chip that saturates, it reads and
    clears the overflow flag instead.
    """
    if not is_support_inf_nan():
        return _overflow_flag(clears=True)
    if not isinstance(grad, float | torch.Tensor):
        raise RuntimeError(f"Unsupported type: {type(grad).__name__}.")
    return not math.isfinite(grad if isinstance(grad, float) else grad.float().sum().item())


def get_npu_overflow_flag() -> bool:
    """Returns whether any result has saturated since the flag was cleared."""
    if is_support_inf_nan():
        raise RuntimeError(
            "Unsupported api when soc_version >= Ascend910B1, please use npu_check_overflow"
        )
    return _overflow_flag(clears=False)


def clear_npu_overflow_flag() -> None:
    """Clears the overflow flag. A chip that does not saturate has none, so there it only warns."""
    if is_support_inf_nan():
        warnings.warn(
            "There is no overflow flag: clear_npu_overflow_flag is useless.", stacklevel=2
        )
    else:
        _overflow_flag(clears=True)
