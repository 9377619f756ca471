"""The API of Huawei's torch_npu, on the simulated NPU of cardless."""

import importlib as _importlib
import os as _os
from typing import Any as _Any

import torch  # It has to come first, because it imports this package in turn.
from _cardless_ascend import releases as _releases

from cardless import _backend
from cardless._api import devices as _devices
from cardless._api import process_groups as _process_groups
from cardless._C import AutocastPolicy as _AutocastPolicy
from torch_npu import (
    _C,  # noqa: F401  Programs reach it as an attribute.
    _composites,
    _format_copies,
    _format_operators,
    _host_operators,
    _library_code,
    _modules,
    _oom_snapshot,
    _operators,
    _patches,
    _rules,
    atb,
    distributed,
    multiprocessing,
    npu,
    utils,
    version,
)
from torch_npu._dtype_codes import CODES as _DTYPE_CODES
from torch_npu._formats import (
    Format,
    empty_with_format,
    get_npu_format,
    npu_format_cast,
    npu_format_cast_,
)
from torch_npu._host_operators import npu_hans_encode
from torch_npu._storages import (
    empty_with_swapped_memory,
    erase_stream,
    get_storage_size,
    npu_change_data_ptr,
)

__version__ = version.__version__
__all__ = [
    "Format",
    "atb",
    "distributed",
    "empty_with_format",
    "empty_with_swapped_memory",
    "erase_stream",
    "get_npu_format",
    "get_storage_size",
    "multiprocessing",
    "npu",
    "npu_change_data_ptr",
    "npu_format_cast",
    "npu_format_cast_",
    "npu_hans_encode",
    "utils",
]
unsupported_dtype = [torch.quint8, torch.quint4x2, torch.quint2x4, torch.qint32, torch.qint8]
_AUTOCAST = {_AutocastPolicy.LOWER: "cudnn_convolution cudnn_convolution_transpose"}


def __getattr__(name: str) -> _Any:
    # These modules load on first use, since they would slow down every `import torch`.
    if name in ("asd", "contrib", "dynamo", "jit", "op_plugin", "optim", "profiler"):
        return _importlib.import_module(f"{__name__}.{name}")
    if name == "matmul_checksum":
        return __getattr__("asd").checksum.matmul_checksum
    if name == "HiFloat8Tensor":
        return _importlib.import_module(f"{__name__}.utils.hif8_tensor")._HiFloat8Tensor
    if name in _DTYPE_CODES:
        return _DTYPE_CODES[name]
    return _operators.find(__name__, name, "npu", "atb")


def __dir__() -> list[str]:
    return sorted({*globals(), *_DTYPE_CODES, *_operators.served("npu", "atb")})


def _hccl_class() -> type:
    from torch_npu._C._distributed_c10d import ProcessGroupHCCL

    return ProcessGroupHCCL


def _adapt_triton() -> None:
    from torch_npu import _triton

    _triton.install()


def _transfer_if_asked() -> None:
    asked = _os.environ.get("TORCH_TRANSFER_TO_NPU", "0")
    if asked.strip() not in ("0", "1"):
        raise ValueError(f"TORCH_TRANSFER_TO_NPU={asked!r} is not valid. It accepts 0 or 1.")
    if asked.strip() == "1":
        __import__("torch_npu.contrib.transfer_to_npu")


_backend.register("npu", npu, autocast=_AUTOCAST, judge=_rules.load_judge, triton=_adapt_triton)
# A machine with a card has sourced the toolkit's set_env.sh, and libraries rely on that.
_os.environ.setdefault("ASCEND_HOME_PATH", _releases.toolkit())
_composites.register()
_host_operators.register()
_format_operators.register()
_format_copies.install()
_library_code.install()
_rules.install_composites()
_modules.recast_when_moved()
_patches.install()
_operators.explain_absences()
_process_groups.register_backend("hccl", _hccl_class)
_devices.start_observers.append(_oom_snapshot.start_if_asked)
utils.affinity._bind_if_asked()
if _os.environ.keys() & {"NPU_ASD_CONFIG", "NPU_ASD_ENABLE"}:
    __getattr__("asd")._start_if_asked()
_transfer_if_asked()
