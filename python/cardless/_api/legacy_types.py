"""Classes such as `torch.npu.FloatTensor` and `torch.npu.FloatStorage`."""

from typing import Any

import torch

from cardless._api.devices import DeviceLike, device_index
from cardless._torch import internals

_DTYPES = {
    "BFloat16": torch.bfloat16,
    "Bool": torch.bool,
    "Byte": torch.uint8,
    "Char": torch.int8,
    "Double": torch.float64,
    "Float": torch.float32,
    "Half": torch.float16,
    "Int": torch.int32,
    "Long": torch.int64,
    "Short": torch.int16,
}


class _TensorType(type):
    dtype: torch.dtype
    device_type: str

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch.Tensor) and value.type() == cls.__name__

    def __call__(cls, *data_or_sizes: Any, device: DeviceLike = None) -> torch.Tensor:
        where = torch.device(cls.device_type, device_index(device))
        return torch.empty(0, dtype=cls.dtype, device=where).new(*data_or_sizes)


def make_types(device_type: str) -> dict[str, type]:
    """Returns the legacy tensor and storage classes of a device type, by name."""
    module = f"torch.{device_type}"
    types: dict[str, type] = {}
    for name, dtype in _DTYPES.items():
        # `Tensor.type(cls)` looks a class up by its `__name__`, so that includes the module.
        attributes = {"dtype": dtype, "device_type": device_type}
        types[f"{name}Tensor"] = _TensorType(f"{module}.{name}Tensor", (), attributes)
        types[f"{name}Storage"] = type(
            f"{name}Storage",
            (internals.LegacyStorage,),
            {"dtype": dtype, "_dtype": dtype, "__module__": module},
        )
    return types
