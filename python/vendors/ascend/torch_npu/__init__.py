"""The API of Huawei's torch_npu, on the simulated NPU of cardless."""

import functools
import os
from pathlib import Path
from typing import Any

import torch  # First, since it imports this package in its turn.

from cardless import _backend, _compatibility
from cardless._api.missing import missing
from torch_npu import _autocast_lists, _composites, multiprocessing, npu, utils
from torch_npu._formats import (
    Format,
    empty_with_format,
    get_npu_format,
    npu_format_cast,
    npu_format_cast_,
)

__version__ = _compatibility.built_for()  # The vendor's releases go by those of PyTorch.
__all__ = [
    "Format",
    "empty_with_format",
    "get_npu_format",
    "multiprocessing",
    "npu",
    "npu_format_cast",
    "npu_format_cast_",
    "utils",
]


@functools.cache
def _operator_names() -> frozenset[str]:
    return frozenset(Path(__file__).with_name("operator_names.txt").read_text().split())


def __getattr__(name: str) -> Any:
    """Each of the vendor's operators exists, because libraries import them by name."""
    if not name.startswith("__") and torch._C._jit_get_schemas_for_operator(f"npu::{name}"):
        return getattr(torch.ops.npu, name)
    if name not in _operator_names():
        raise AttributeError(f"module 'torch_npu' has no attribute {name!r}")
    reason = "no plugin implements this operator. `cardless new-op` starts one"
    return missing(f"torch_npu.{name}", reason)


def _transfer_if_asked() -> None:
    asked = os.environ.get("TORCH_TRANSFER_TO_NPU", "0")
    if asked.strip() not in ("0", "1"):
        raise ValueError(f"TORCH_TRANSFER_TO_NPU={asked!r} is not valid. It accepts 0 or 1.")
    if asked.strip() == "1":
        __import__("torch_npu.contrib.transfer_to_npu")


_backend.register("npu", npu, collectives="hccl", autocast=_autocast_lists.POLICIES)
_composites.register()
vars(torch.version)["cann"] = utils.get_cann_version()
vars(torch.distributed)["is_hccl_available"] = lambda: True
_transfer_if_asked()
