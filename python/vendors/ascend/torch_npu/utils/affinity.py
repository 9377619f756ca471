"""Binds the process, by CPU_AFFINITY_CONF, or single threads to CPU cores."""

import contextlib
import functools
import os
import re
import warnings
from typing import Any

from cardless._api import devices
from cardless._torch import patches
from torch_npu import npu

_OPTION = (
    r"(mode:)?(?P<mode>[012])|force:(?P<force>[01])|(npu_affine|lazy_bind|bind_irq):[01]"
    r"|npu(?P<device>\d{1,2}):(?P<first>\d{1,4})(-(?P<last>\d{1,4}))?"
)

_allowed = os.sched_getaffinity(0)
# These are the current device's cores, if the process is bound to them.
_bound: set[int] | None = None


class _Config:
    def __init__(self) -> None:
        self.binds = False
        self.forces = False
        self.cores: dict[int, set[int]] = {}


@functools.cache
def _config() -> _Config:
    config = _Config()
    for item in filter(str.strip, os.environ["CPU_AFFINITY_CONF"].lower().split(",")):
        option = re.fullmatch(_OPTION, item.strip())
        if not option or (option["last"] and int(option["last"]) < int(option["first"])):
            warnings.warn(
                f"{item!r} in CPU_AFFINITY_CONF is ignored. It takes a mode from 0 to 2, and "
                "options such as npu0:2-5 and force:1.",
                stacklevel=1,
            )
        elif option["mode"]:
            config.binds = option["mode"] != "0"
        elif option["force"]:
            config.forces = option["force"] == "1"
        elif option["device"]:
            cores = range(int(option["first"]), int(option["last"] or option["first"]) + 1)
            config.cores.setdefault(int(option["device"]), set()).update(cores)
    return config


def _bind() -> None:
    """Binds all threads of the process, including the simulator's own, to the device's cores."""
    global _bound
    config, device = _config(), devices.current_device()
    was_bound_outside = len(_allowed) < (os.cpu_count() or 0)
    if not config.binds or (was_bound_outside and not config.forces):
        return
    share = max(1, len(_allowed) // devices.device_count())
    start = device * share % len(_allowed)
    cores = config.cores.get(device) or set(sorted(_allowed)[start : start + share])
    try:
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), cores)
    except OSError:
        warnings.warn(
            f"CPU_AFFINITY_CONF gives npu{device} the cores {sorted(cores)}, none of which this "
            "process may use.",
            stacklevel=1,
        )
    else:
        _bound = cores


def _bind_if_asked() -> None:
    if "CPU_AFFINITY_CONF" not in os.environ:
        return

    # Only an explicit `set_device` rebinds. A context that switches the device briefly does not.
    @functools.wraps(devices.set_device)
    def set_device(device: devices.DeviceLike) -> None:
        devices.set_device(device)
        _bind()

    why = "With CPU_AFFINITY_CONF, choosing a device binds the process to that device's cores."
    patches.patch(npu, "set_device", set_device, why)
    patches.patch(npu.utils, "set_device", set_device, why)
    devices.start_observers.append(_bind)


def set_thread_affinity(core_range: list[int] | list[list[int]] | None = None) -> None:
    """Binds this thread to `[first, last]`, to several such ranges, or to the process's cores."""
    if core_range is None:
        reset_thread_affinity()
        return
    is_nested = isinstance(core_range, list) and core_range and isinstance(core_range[0], list)
    ranges: Any = core_range if is_nested else [core_range]
    for pair in ranges:
        is_pair = isinstance(pair, list) and [type(core) for core in pair] == [int, int]
        if not is_pair or not 0 <= pair[0] <= pair[1]:
            raise ValueError(f"Invalid core range: {pair!r} is not [first, last], from 0.")
    known = range(max(os.cpu_count() or 0, max(_allowed) + 1))
    try:
        os.sched_setaffinity(0, {n for first, last in ranges for n in known[first : last + 1]})
    except OSError:
        raise ValueError(f"Invalid core range: this process may use none of {ranges}.") from None


def reset_thread_affinity() -> None:
    """Binds this thread to its device's cores, or else to those that the process began with."""
    os.sched_setaffinity(0, _bound or _allowed)
