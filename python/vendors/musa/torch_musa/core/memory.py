"""`torch.musa.memory`."""

import collections
import contextlib
import threading
import weakref
from collections.abc import Iterator

from cardless._api import memory, pools, snapshots
from cardless._api.devices import DeviceLike, device_count
from cardless._api.memory import (
    empty_cache,
    max_memory_allocated,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_reserved,
    memory_stats,
    memory_stats_as_nested_dict,
    memory_summary,
    reset_accumulated_memory_stats,
    reset_max_memory_allocated,
    reset_peak_memory_stats,
    set_per_process_memory_fraction,
)
from cardless._api.pools import MemPool, change_current_allocator, get_allocator_backend
from cardless._api.sharing import ipc_collect
from cardless._api.snapshots import memory_snapshot

__all__ = [
    "MUSAPluggableAllocator",
    "MemPool",
    "MemPoolContext",
    "_dump_snapshot",
    "_record_memory_history",
    "_set_allocator_settings",
    "change_current_allocator",
    "empty_cache",
    "get_allocator_backend",
    "ipc_collect",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_snapshot",
    "memory_stats",
    "memory_stats_all",
    "memory_stats_as_nested_dict",
    "memory_summary",
    "reset_accumulated_memory_stats",
    "reset_max_memory_allocated",
    "reset_max_memory_cached",
    "reset_peak_memory_stats",
    "set_per_process_memory_fraction",
    "use_mem_pool",
    "use_unified_cpu_allocator",
]

MUSAPluggableAllocator = pools.PluggableAllocator
reset_max_memory_cached = reset_max_memory_allocated

_record_memory_history = snapshots.record_memory_history
_snapshot = snapshots.snapshot
_dump_snapshot = snapshots.dump_snapshot
_set_allocator_settings = memory.set_allocator_settings


def memory_stats_all() -> dict[str, int]:
    """Returns `memory_stats` summed over the devices, except that each peak is the maximum."""
    totals: dict[str, int] = collections.defaultdict(int)
    for index in range(device_count()):
        for key, value in memory_stats(index).items():
            totals[key] = max(totals[key], value) if key.endswith(".peak") else totals[key] + value
    return totals


class MemPoolContext:
    """Makes `pool` this thread's active pool while it lives, without routing allocations to it."""

    _thread = threading.local()

    def __init__(self, pool: MemPool) -> None:
        self._end = weakref.finalize(self, vars(self._thread).update, pool=self.active_pool())
        self._thread.pool = pool

    @classmethod
    def active_pool(cls) -> MemPool | None:
        return vars(cls._thread).get("pool")


@contextlib.contextmanager
def use_mem_pool(pool: MemPool, device: DeviceLike = None) -> Iterator[None]:
    """A context in which `pool` is active, and serves this thread's allocations on a device."""
    context = MemPoolContext(pool)
    try:
        with pools.use_mem_pool(pool, device):
            yield
    finally:
        context._end()


def use_unified_cpu_allocator() -> contextlib.AbstractContextManager[None]:
    """Does nothing.

    It is for chips that share the host's memory, and none of those is simulated.
    """
    return contextlib.nullcontext()
