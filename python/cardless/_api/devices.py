"""Counting, choosing and describing devices."""

import time
from collections.abc import Callable

import torch

from cardless import _C
from cardless._checks import rules
from cardless._torch import internals

DeviceLike = torch.device | str | int | None

# PyTorch holds a device's index in one signed byte.
_LARGEST_INDEX = 127

# Each of these is called once, after the device has started.
start_observers: list[Callable[[], None]] = []
# `cardless info` shows this text for a patch that a start observer applies.
AT_START = "when the device starts"

_IMPORT_TIME = time.monotonic()
# For each device: the time of the last `utilization` call, and its busy seconds until then.
_last_samples: dict[int, tuple[float, float]] = {}
# These check settings before the device starts. Each is removed once it has passed.
start_checks: list[Callable[[], None]] = []


def device_type() -> str:
    """Returns the vendor's name for the device, such as "npu"."""
    return internals.backend_name()


def device_index(device: DeviceLike) -> int:
    """Returns the index of `device`, or that of the current device if it has none."""
    if isinstance(device, _DeviceContext):
        return device.idx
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
    """Returns `device_index`, or raises the vendors' AssertionError if there is no such device."""
    index = device_index(device)
    if not 0 <= index < device_count():
        raise AssertionError(_no_such_device(index))
    return index


def checked_index(device: DeviceLike) -> int:
    """Returns `device_index`, or raises the allocator's RuntimeError if there is no such device."""
    index = device_index(device)
    if not 0 <= index < device_count():
        raise RuntimeError(f"Invalid device argument. {_no_such_device(index)}")
    return index


def _no_such_device(index: int, role: str = "device") -> str:
    return f"Invalid {role} id {index}: this machine has {device_count()} {device_type()} devices."


def device_count() -> int:
    """Returns the number of visible devices, without starting them."""
    return _C.device_count()


def is_available() -> bool:
    """Returns whether any device is visible, without starting it."""
    return device_count() > 0


def _refusal_to_start() -> str:
    """Returns the core's error, which C++ callers get too, for a rule to explain."""
    try:
        _C.start()
    except RuntimeError as error:
        return str(error)
    return ""


def init() -> None:
    """Starts the device, which fixes the settings. Any first use does so too."""
    if _C.in_forked_child():
        rules.report("fork", "init", phrase=_refusal_to_start())
    while start_checks:
        start_checks[-1]()
        del start_checks[-1:]
    _C.start()
    while start_observers:
        start_observers.pop()()


def is_initialized() -> bool:
    """Returns whether the device has started in this process."""
    return _C.is_started()


def current_device() -> int:
    """Returns the index of this thread's current device."""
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


_DeviceContext = device  # The parameters that are named `device` shadow the class.


def synchronize(device: DeviceLike = None) -> None:
    """Waits for all streams of a device, and raises the first error of their work."""
    # PyTorch's profiler calls this function without asking whether there is a device.
    if device is not None or is_available():
        _C.synchronize(device_index(device))


def get_device_name(device_name: DeviceLike = None) -> str:
    """Returns the simulated chip's name."""
    existing_index(device_name)
    return _C.settings().chip.name


def is_bf16_supported(including_emulation: bool = False) -> bool:
    """Returns whether the simulated chip has bfloat16. No chip emulates it."""
    init()
    return _C.settings().chip.family.has_bfloat16


class device_of(device):  # noqa: N801  The vendors' spelling.
    """A context in which the device of a tensor or a storage is current, if it is a card."""

    def __init__(self, obj: torch.Tensor | torch.UntypedStorage) -> None:
        super().__init__(obj.device if obj.device.type == device_type() else -1)


def can_device_access_peer(device_id: DeviceLike, peer_device_id: DeviceLike) -> bool:
    """Returns whether the two devices differ, since every simulated card can reach every other."""
    if not 0 <= (peer := device_index(peer_device_id)) < device_count():
        raise AssertionError(_no_such_device(peer, "peer device"))
    return existing_index(device_id) != peer


def utilization(device: DeviceLike = None) -> int:
    """Returns the percentage of the time since the last call in which the device ran kernels."""
    index = existing_index(device)
    now, busy = time.monotonic(), _C.busy_seconds(index)
    then, busy_then = _last_samples.get(index, (_IMPORT_TIME, 0.0))
    _last_samples[index] = now, busy
    return min(100, round(100 * (busy - busy_then) / (now - then)))
