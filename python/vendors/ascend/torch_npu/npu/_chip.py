"""Describes the simulated chip as the vendor does."""

import dataclasses
import os
import re
import uuid
import warnings

from cardless import _C
from cardless._api.devices import DeviceLike, existing_index, init


@dataclasses.dataclass(frozen=True)
class _NPUDeviceProperties:
    name: str
    total_memory: int
    cube_core_num: int
    vector_core_num: int
    L2_cache_size: int
    uuid: uuid.UUID
    # The remaining fields are for code that was written for CUDA.
    multi_processor_count: int
    major: int | None = None
    minor: int | None = None
    is_multi_gpu_board: int | None = None
    is_integrated: int | None = None
    max_threads_per_multi_processor: int | None = None
    warp_size: int | None = None
    regs_per_multiprocessor: int | None = None
    gcnArchName: str | None = None  # noqa: N815


def get_device_properties(device_name: DeviceLike = None) -> _NPUDeviceProperties:
    """Returns the properties of the simulated chip."""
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
