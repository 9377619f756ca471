"""The vendor's process-wide options."""

from cardless import _C
from cardless._api import devices


def set_compile_mode(jit_compile: bool = False) -> None:
    """Chooses between generated and precompiled kernels for later calls."""
    if devices.is_initialized():
        devices.synchronize()
    _C.set_jit(bool(jit_compile))


def is_jit_compile_false() -> bool:
    """Whether calls use precompiled kernels."""
    return not _C.is_jit()
