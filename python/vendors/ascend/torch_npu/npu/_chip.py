"""Describes the simulated chip as the vendor does."""

import os
import re
import uuid
import warnings
from typing import TYPE_CHECKING

from cardless import _C
from cardless._api.devices import DeviceLike, existing_index, init

if TYPE_CHECKING:
    from torch_npu.npu._properties import _NPUDeviceProperties


def get_device_properties(device_name: DeviceLike = None) -> "_NPUDeviceProperties":
    """Returns the properties of the simulated chip."""
    # Making so large a dataclass would slow down every `import torch`.
    from torch_npu.npu._properties import _NPUDeviceProperties

    index = existing_index(device_name)
    init()
    settings = _C.settings()
    chip = settings.chip
    return _NPUDeviceProperties(
        chip.name,
        settings.memory_bytes,
        chip.matrix_cores,
        chip.vector_cores,
        chip.family.l2_bytes,
        uuid.uuid5(uuid.NAMESPACE_OID, f"cardless {chip.name} {index}"),
        chip.vector_cores,
    )


def get_soc_version() -> int:
    """Returns the vendor's number for the chip."""
    init()
    return _C.settings().chip.version


def get_device_capability(device: object = None) -> tuple[int, int] | None:
    """Returns TORCH_NPU_DEVICE_CAPABILITY, or warns and returns None, since an NPU has none.

    As with the vendor, `device` is not checked, because the answer is the same for all devices.
    """
    text = os.environ.get("TORCH_NPU_DEVICE_CAPABILITY", "")
    if match := re.fullmatch(r"\s*(\d+)\.(\d+)\s*", text):
        return int(match[1]), int(match[2])
    warnings.warn(
        f"An NPU has no compute capability. TORCH_NPU_DEVICE_CAPABILITY, which is {text!r}, "
        "sets one to report, such as 8.0.",
        stacklevel=2,
    )
    return None
