"""`torch.npu`."""

from cardless import _C
from cardless._api.devices import (
    current_device,
    device,
    device_count,
    get_device_name,
    init,
    is_available,
    is_bf16_supported,
    is_initialized,
    set_device,
    synchronize,
)
from cardless._api.random import manual_seed, manual_seed_all
from torch_npu.npu.npu_config import is_jit_compile_false, set_compile_mode

__all__ = [
    "current_device",
    "device",
    "device_count",
    "get_device_name",
    "init",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "is_jit_compile_false",
    "manual_seed",
    "manual_seed_all",
    "set_compile_mode",
    "set_device",
    "synchronize",
]

# PyTorch looks for these.
_lazy_init = init
_is_in_bad_fork = _C.in_forked_child
