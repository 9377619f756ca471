"""Selects devices, and describes the simulated chip as the vendor does."""

import dataclasses

from cardless import _C
from cardless._api import devices
from cardless._api.devices import (
    DeviceLike,
    current_device,
    device_count,
    is_available,
    set_device,
    synchronize,
)

__all__ = [
    "can_device_access_peer",
    "current_device",
    "device_count",
    "get_arch_list",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "is_available",
    "is_bf16_supported",
    "is_tf32_supported",
    "set_device",
    "synchronize",
]

Device = devices.device
DeviceOf = devices.device_of


@dataclasses.dataclass(frozen=True)
class _MusaDeviceProperties:
    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    is_integrated: int = 0
    is_multi_gpu_board: int = 0


def get_device_properties(device: DeviceLike) -> _MusaDeviceProperties:
    """Returns the properties of the simulated chip."""
    devices.init()
    devices.existing_index(device)
    settings = _C.settings()
    chip = settings.chip
    major, minor = divmod(chip.version, 10)
    return _MusaDeviceProperties(chip.name, major, minor, settings.memory_bytes, chip.vector_cores)


def get_device_name(device: DeviceLike = None) -> str:
    """Returns the chip's name, such as "MTT S4000"."""
    return get_device_properties(device).name


def get_device_capability(device: DeviceLike = None) -> tuple[int, int]:
    """Returns the chip's compute capability, such as (2, 2)."""
    properties = get_device_properties(device)
    return properties.major, properties.minor


def get_arch_list() -> list[str]:
    """Returns the architectures that have kernels, which is only that of the simulated chip."""
    return [str(_C.settings().chip.version)] if is_available() else []


def can_device_access_peer(device: DeviceLike, peer_device: DeviceLike) -> bool:
    """Returns whether the two devices differ, since every simulated card can reach every other."""
    return devices.can_device_access_peer(device, peer_device)


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Returns whether the chip has bf16. With emulation, every chip has."""
    return is_available() and (devices.is_bf16_supported() or including_emulation)


def is_tf32_supported() -> bool:
    """Returns whether the chip has TF32. cardless computes in float32 either way."""
    return is_bf16_supported(including_emulation=False)
