"""`torch.npu.aclnn`, the vendor's counterpart of `torch.backends.cudnn`."""

import contextlib
import sys
import types
from collections.abc import Iterator

from torch_npu.npu.aclnn.backends import version as version
from torch_npu.npu.npu_config import conv


def set_flags(_allow_hf32: bool | None = None) -> tuple[bool]:
    """Sets the flags, and returns their previous values."""
    before = conv.allow_hf32
    if _allow_hf32 is not None:
        conv.allow_hf32 = _allow_hf32
    return (before,)


@contextlib.contextmanager
def flags(allow_hf32: bool = True) -> Iterator[None]:
    """Sets `allow_hf32`, which is the same flag as `conv.allow_hf32`, until the block ends."""
    before = set_flags(allow_hf32)
    try:
        yield
    finally:
        set_flags(*before)


class _Module(types.ModuleType):
    @property
    def allow_hf32(self) -> bool:
        return conv.allow_hf32

    @allow_hf32.setter
    def allow_hf32(self, value: bool) -> None:
        conv.allow_hf32 = value


sys.modules[__name__].__class__ = _Module
