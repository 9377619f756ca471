"""The names in the vendor's native module that libraries and scripts use."""

import importlib
from typing import Any

import torch

from cardless import _C
from cardless._torch import internals
from torch_npu import _formats
from torch_npu.npu import device_count, get_soc_version, npu_config


def __getattr__(name: str) -> Any:
    # It loads on first use, since it would slow down every `import torch`.
    if name == "_distributed_c10d":
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _npu_getOption(name: str) -> bytes | None:  # noqa: N802
    """Returns a stored option. There is no other way to read ALLOW_INTERNAL_FORMAT back."""
    value = npu_config._stored_option(name)
    return None if value is None else value.encode()


_NPUTaskGroupHandle = _C.TaskGroup
_construct_storage_from_data_pointer = internals.storage_from_pointer
_npu_getDeviceCount = device_count  # noqa: N816
_npu_get_soc_version = get_soc_version
_npu_getCurrentRawStream = _C.current_stream_handle  # noqa: N816
_npu_getCurrentRawStreamNoWait = _C.current_stream_handle  # noqa: N816


def _weak_ref_tensor(tensor: torch.Tensor) -> torch.Tensor:
    """Returns an alias that does not own the memory, so that a graph's pool can reuse it."""
    layout, owner = _formats.get_npu_format(tensor), tensor.untyped_storage()
    storage = internals.storage_from_pointer(owner.data_ptr(), tensor.device, owner.nbytes())
    alias = tensor.new_empty(0).set_(
        storage, tensor.storage_offset(), tensor.shape, tensor.stride()
    )
    _formats.tagged(alias, layout)
    _C.set_internal_format(alias, _C.internal_format(tensor))  # `tensor` may be a view.
    return alias
