"""The caching allocator's statistics and limits."""

import warnings
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch

from cardless import _C
from cardless._api import memory_table, streams
from cardless._api.devices import (
    DeviceLike,
    checked_index,
    device_count,
    device_index,
    device_type,
    existing_index,
    init,
    is_initialized,
)

# Each of these is called with the device and the size of an allocation that is about to fail.
out_of_memory_observers: list[Callable[[int, int], None]] = []
# The tensors behind the addresses that `caching_allocator_alloc` has returned.
_raw_blocks: dict[int, torch.Tensor] = {}


def tell_out_of_memory(device: int, size: int) -> None:
    for observer in out_of_memory_observers:
        observer(device, size)


def _flatten(nested: dict[str, Any], prefix: str = "") -> OrderedDict[str, int]:
    flat: OrderedDict[str, int] = OrderedDict()
    for key, value in sorted(nested.items()):
        flat |= (
            _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def memory_stats_as_nested_dict(device: DeviceLike = None) -> dict[str, Any]:
    """Returns the statistics in `torch.cuda`'s format, or nothing before the device starts."""
    return _C.memory_stats(checked_index(device)) if is_initialized() else {}


def memory_stats(device: DeviceLike = None) -> OrderedDict[str, int]:
    """Returns the statistics under flat keys, such as "allocated_bytes.all.current"."""
    return _flatten(memory_stats_as_nested_dict(device))


def memory_allocated(device: DeviceLike = None) -> int:
    """Returns the bytes that tensors hold."""
    return memory_stats(device).get("allocated_bytes.all.current", 0)


def max_memory_allocated(device: DeviceLike = None) -> int:
    """Returns the most bytes that tensors have held."""
    return memory_stats(device).get("allocated_bytes.all.peak", 0)


def memory_reserved(device: DeviceLike = None) -> int:
    """Returns the bytes that the allocator has taken from the card."""
    return memory_stats(device).get("reserved_bytes.all.current", 0)


def max_memory_reserved(device: DeviceLike = None) -> int:
    """Returns the most bytes that the allocator has taken from the card."""
    return memory_stats(device).get("reserved_bytes.all.peak", 0)


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    """Lowers every peak to the current value."""
    init()
    _C.reset_peak_memory_stats(checked_index(device))


def reset_accumulated_memory_stats(device: DeviceLike = None) -> None:
    """Zeroes the totals of what was allocated and freed."""
    init()
    _C.reset_accumulated_memory_stats(checked_index(device))


def reset_max_memory_allocated(device: DeviceLike = None) -> None:
    """Calls `reset_peak_memory_stats`, for which the vendors keep this deprecated name."""
    warnings.warn(
        "This resets every peak: use reset_peak_memory_stats.", FutureWarning, stacklevel=2
    )
    reset_peak_memory_stats(device)


def memory_summary(device: DeviceLike = None, abbreviated: bool = False) -> str:
    """Returns `memory_stats` as a table. `abbreviated` omits the rows of the two size pools."""
    init()
    stats = memory_stats_as_nested_dict(device)
    return memory_table.table(stats, device_type(), device_index(device), abbreviated)


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """Returns the card's free and total bytes."""
    index = existing_index(device)
    init()
    return _C.memory_info(index)


def empty_cache() -> None:
    """Gives cached memory back to every card."""
    if is_initialized():
        _C.empty_cache()


def set_per_process_memory_fraction(fraction: float, device: DeviceLike = None) -> None:
    """Limits what the process may reserve to a share of the card."""
    if not isinstance(fraction, float):
        raise TypeError("Invalid type for fraction argument, must be `float`")
    if not 0 <= fraction <= 1:
        raise ValueError(f"Invalid fraction value: {fraction}. Allowed range: 0~1")
    _C.set_memory_fraction(device_index(device), fraction)


def get_per_process_memory_fraction(device: DeviceLike = None) -> float:
    """Returns the share of the card that the process may reserve."""
    return _C.memory_fraction(device_index(device))


def set_allocator_settings(env: str) -> None:
    """Applies options, written as in the allocator's environment variable, to each device."""
    init()
    for index in range(device_count()):
        _C.configure_allocator(index, env)


def caching_allocator_alloc(
    size: int, device: DeviceLike = None, stream: torch.Stream | int | None = None
) -> int:
    """Allocates `size` bytes and returns their address. `caching_allocator_delete` frees them."""
    where = torch.device(device_type(), device_index(device))
    if isinstance(stream, int):
        stream = streams.ExternalStream(stream, where)
    with streams.stream(stream):
        block = torch.empty(size, dtype=torch.uint8, device=where)
    _raw_blocks[block.data_ptr()] = block
    return block.data_ptr()


def caching_allocator_delete(mem_ptr: int) -> None:
    """Frees an address that `caching_allocator_alloc` returned."""
    if _raw_blocks.pop(mem_ptr, None) is None and mem_ptr != 0:
        raise RuntimeError(f"invalid device pointer: {mem_ptr:#x}")


def host_memory_stats_as_nested_dict() -> dict[str, Any]:
    """Returns the statistics of pinned memory."""
    return _C.pinned_stats(False, False)


def host_memory_stats() -> OrderedDict[str, int]:
    """Returns pinned memory's statistics under flat keys, such as "allocated_bytes.current"."""
    return _flatten(host_memory_stats_as_nested_dict())


def reset_peak_host_memory_stats() -> None:
    """Lowers the peaks of pinned memory to the current values."""
    _C.pinned_stats(True, False)


def reset_accumulated_host_memory_stats() -> None:
    """Zeroes the totals of pinned memory."""
    _C.pinned_stats(False, True)


def host_empty_cache() -> None:
    """Does nothing, since pinned memory is not cached."""
