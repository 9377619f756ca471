"""Counting, choosing and describing devices."""

import torch

from cardless import _C

DeviceLike = torch.device | str | int | None

# PyTorch holds a device's index in one signed byte.
_LARGEST_INDEX = 127


def device_type() -> str:
    """The vendor's name for the device, such as "npu"."""
    return torch._C._get_privateuse1_backend_name()


def device_index(device: DeviceLike) -> int:
    """The index that `device` names. With none, it is the current device's."""
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if device.type != device_type():
            raise ValueError(f"Expected a {device_type()} device, but got: {device}")
        device = device.index
    if device is None:
        return _C.current_device()
    if not isinstance(device, int):
        raise TypeError(f"Expected a torch.device, a string or an int, but got: {device!r}")
    if abs(device) > _LARGEST_INDEX:
        raise RuntimeError(_no_such_device(device))
    return device


def existing_index(device: DeviceLike) -> int:
    """As `device_index`, for the calls in which the vendor asserts that it exists."""
    index = device_index(device)
    if not 0 <= index < device_count():
        raise AssertionError(_no_such_device(index))
    return index


def _no_such_device(index: int) -> str:
    return f"Invalid device id {index}: this machine has {device_count()} {device_type()} devices."


def device_count() -> int:
    """How many devices are visible. Starts nothing."""
    return _C.device_count()


def is_available() -> bool:
    """Whether any device is visible. Starts nothing."""
    return device_count() > 0


def init() -> None:
    """Starts the device, which fixes the settings. Any first use does so too."""
    _C.start()


def is_initialized() -> bool:
    """Whether the device has started in this process."""
    return _C.is_started()


def current_device() -> int:
    """The index of this thread's current device."""
    init()
    return _C.current_device()


def set_device(device: DeviceLike) -> None:
    """Chooses this thread's current device. A negative index changes nothing."""
    index = device_index(device)
    if index >= 0:
        init()
        _C.set_device(index)


class device:  # noqa: N801  The vendors' spelling.
    """A context in which `device` is the current one."""

    def __init__(self, device: DeviceLike) -> None:
        self.idx = device_index(device)
        self.prev_idx = -1

    def __enter__(self) -> None:
        self.prev_idx = _C.current_device()
        set_device(self.idx)

    def __exit__(self, *exception: object) -> None:
        if self.idx >= 0:
            _C.set_device(self.prev_idx)


def synchronize(device: DeviceLike = None) -> None:
    """Waits for all streams of a device, and raises the first error of their work."""
    _C.synchronize(device_index(device))


def get_device_name(device_name: DeviceLike = None) -> str:
    """The simulated chip's name."""
    existing_index(device_name)
    return _C.settings().chip.name


def is_bf16_supported() -> bool:
    """Whether the simulated chip has bfloat16."""
    init()
    return _C.settings().chip.has_bfloat16
