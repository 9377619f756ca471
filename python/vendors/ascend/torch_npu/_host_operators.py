"""The vendor's operators that need Python: for the overflow flag, which is kept on the host, or
for a calling convention that `torch.ops` lacks.
"""

import torch

from cardless import _C
from cardless._torch.internals import define_new
from torch_npu.npu import utils

_library = torch.library.Library("npu", "FRAGMENT")
_STATUS_SIZE = 8


def _read_flag(status: torch.Tensor, mode: int, clears: bool) -> bool:
    if mode not in (0, 1):
        raise RuntimeError(
            f"mode only supported for ORIGINAL_MODE(0) DEBUG_MODE(1), but got mode:{mode}"
        )
    if status.is_meta or utils.is_support_inf_nan():
        return False
    return utils._overflow_flag(clears, status.device.index)


def _alloc(status: torch.Tensor) -> torch.Tensor:
    return status.new_zeros(_STATUS_SIZE, dtype=torch.float32)


def _get(status: torch.Tensor, mode: int = 0) -> torch.Tensor:
    """The older chips write the flag into their argument, and the newer ones return integers."""
    overflowed = _read_flag(status, mode, clears=False)
    if mode == 0 and _C.settings().chip.family.name in ("910A", "310P"):
        return status.fill_(overflowed).clone()
    return status.new_full([_STATUS_SIZE], overflowed, dtype=torch.int32)


def _clear(status: torch.Tensor, mode: int = 0) -> torch.Tensor:
    _read_flag(status, mode, clears=True)
    return status.new_zeros(_STATUS_SIZE)


def npu_hans_encode(
    input: torch.Tensor,
    statistic: bool = False,
    reshuff: bool = False,
    *,
    out: tuple[torch.Tensor, ...],
) -> tuple[torch.Tensor, ...]:
    """Packs `input` into `out`, which is `(pdf, mantissa, fixed, var)`."""
    parts = dict(zip(["pdf", "mantissa", "fixed", "var"], out, strict=True))
    return tuple(torch.ops.npu.npu_hans_encode(input, statistic, reshuff, **parts))


def register() -> None:
    for name, parameters, kernel in [
        ("npu_alloc_float_status", "Tensor self", _alloc),
        ("npu_get_float_status", "Tensor self, int mode=0", _get),
        ("npu_clear_float_status", "Tensor self, int mode=0", _clear),
    ]:
        define_new(_library, f"{name}({parameters}) -> Tensor")
        for key in "PrivateUse1", "Meta":
            _library.impl(name, kernel, key)
