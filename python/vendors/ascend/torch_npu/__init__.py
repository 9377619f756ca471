"""The API of Huawei's torch_npu, on the simulated NPU of cardless."""

import torch  # noqa: F401  First, since it imports this package in its turn.

from cardless import _backend
from torch_npu import npu

__version__ = "2.13.0"
__all__ = ["npu"]

_backend.register("npu", npu)
