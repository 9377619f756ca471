"""Private memory pools, and users' own allocators."""

import contextlib
import ctypes
import itertools
import weakref
from collections.abc import Iterator
from typing import Any

from cardless import _C
from cardless._api import snapshots
from cardless._api.devices import DeviceLike, device_index

_pool_ids = itertools.count(1)
_backend = "native"


class PluggableAllocator:
    """An allocator made of two C functions in a shared library, which hand out host memory.

    Their signatures are `void* alloc(size_t, int device, void* stream)` and `void free(void*,
    size_t, int device, void* stream)`.
    """

    def __init__(self, path_to_so_file: str, alloc_fn_name: str, free_fn_name: str) -> None:
        library = ctypes.CDLL(path_to_so_file)
        self._addresses = tuple(
            ctypes.cast(library[name], ctypes.c_void_p).value or 0
            for name in (alloc_fn_name, free_fn_name)
        )

    def allocator(self) -> "PluggableAllocator":
        """Returns the object to pass to a MemPool, which here is the allocator itself."""
        return self


def change_current_allocator(allocator: PluggableAllocator) -> None:
    """Sends every allocation to `allocator`. This has to be called before the first allocation."""
    global _backend
    _C.replace_allocator(_C.Pool(0, *allocator._addresses))
    _backend = "pluggable"


def get_allocator_backend() -> str:
    """Returns "native", or "pluggable" after `change_current_allocator`."""
    return _backend


def graph_pool_handle() -> tuple[int, int]:
    """Returns the id of a new pool, which graphs may share."""
    return 0, next(_pool_ids)


class MemPool:
    """A private pool, whose memory stays cached for as long as the pool lives."""

    def __init__(self, allocator: PluggableAllocator | None = None) -> None:
        self.allocator = allocator
        self.id = graph_pool_handle()
        self._native = _C.Pool(self.id[1], *(allocator._addresses if allocator else (0, 0)))
        self._devices: set[int] = set()
        self._users = 0
        weakref.finalize(self, _release, self.id[1], self._devices)

    def use_count(self) -> int:
        """Returns one more than the number of `use_mem_pool` contexts that are using the pool."""
        return 1 + self._users

    def snapshot(self) -> list[dict[str, Any]]:
        """Returns the pool's segments, as `memory_snapshot` describes them."""
        return [s for s in snapshots.memory_snapshot() if s["segment_pool_id"] == self.id]


def _release(pool: int, devices: set[int]) -> None:
    if _C.is_started():
        for index in devices:
            _C.retain_pool(index, pool, False)
            _C.empty_pool(index, pool)


@contextlib.contextmanager
def use_mem_pool(pool: MemPool, device: DeviceLike = None) -> Iterator[None]:
    """A context in which this thread's allocations on a device come from `pool`."""
    index = device_index(device)
    if index not in pool._devices:
        _C.retain_pool(index, pool.id[1], True)
        pool._devices.add(index)
    before = _C.exchange_pool(index, pool._native)
    pool._users += 1
    try:
        yield
    finally:
        pool._users -= 1
        _C.exchange_pool(index, before)
