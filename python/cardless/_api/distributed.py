"""The device's backend for torch.distributed. Gloo is its transport."""

import dataclasses
import functools
import os
import socket
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from cardless import _C
from cardless._api.devices import device_type
from cardless._api.process_groups import open_groups
from cardless._torch import internals
from cardless._torch.internals import PrefixStore, Store, TCPStore

_POLL_SECONDS = 0.02


@functools.cache
def _gloo_device(**place: str) -> Any:
    """Returns a Gloo device. Groups share it, because each such device runs a thread."""
    gloo: Any = dist.ProcessGroupGloo
    return gloo.create_device(**place) if place else gloo.create_default_device()


def _place_towards(store: Any) -> dict[str, str]:
    """Returns the local interface or address that reaches the store's host.

    Gloo's default is often the loopback address, which other nodes cannot reach.
    """
    while isinstance(store, PrefixStore):
        store = store.underlying_store
    if "GLOO_SOCKET_IFNAME" in os.environ:
        return {"interface": os.environ["GLOO_SOCKET_IFNAME"].partition(",")[0]}
    if not isinstance(store, TCPStore):
        return {}
    # A host name may resolve to both IPv4 and IPv6, and all ranks have to choose the same.
    family, kind, _, _, address = min(
        socket.getaddrinfo(store.host, store.port, type=socket.SOCK_DGRAM)
    )
    with socket.socket(family, kind) as probe:
        probe.connect(address)  # Connecting a UDP socket only selects a route, and sends nothing.
        return {"hostname": probe.getsockname()[0]}


def _call_roll(
    store: Store, group: str, rank: int, names: Sequence[int], timeout: timedelta
) -> None:
    """Waits until every rank has joined. Gloo would wait too, but could not name an absent rank."""
    store.set(f"present/{rank}", "")
    deadline = time.monotonic() + timeout.total_seconds()
    absent = list(range(len(names)))
    while absent := [peer for peer in absent if not store.check([f"present/{peer}"])]:
        for other in open_groups:
            for peer in absent:
                if fate := other._core.fate(names[peer]):
                    raise RuntimeError(f"The group {group} cannot form: {fate}")
        if time.monotonic() > deadline:
            ranks = ", ".join(f"rank {names[peer]}" for peer in absent)
            raise RuntimeError(
                f"The group {group} timed out after {timeout.total_seconds():g} s: {ranks} never "
                "joined it. Every member has to call init_process_group or new_group."
            )
        time.sleep(_POLL_SECONDS)


@dataclasses.dataclass(slots=True)
class Options:
    """The process group options that all vendors have. The stream priority has no effect.

    It has slots because the vendors' classes have no `__dict__`, and vllm-ascend warns of each
    field that it finds there and does not know.
    """

    is_high_priority_stream: bool = False
    global_ranks_in_group: list[int] = dataclasses.field(default_factory=list)
    group_id: str = ""
    _timeout: timedelta = timedelta(minutes=30)


class Backend(internals.ProcessGroupBackend):
    """A process group's backend. `place` gives Gloo an `interface` or a `hostname` to use."""

    def __init__(
        self, kind: str, store: Store, rank: int, size: int, options: Options, **place: str
    ) -> None:
        self._options, self._store, self._rank, self._place = options, store, rank, place
        self._names = options.global_ranks_in_group or range(size)
        self._title = str(list(self._names)) if options.global_ranks_in_group else "of all ranks"
        self._timeout = options._timeout
        carrier = self._connect()
        self._core: _C.Backend = _C.Backend(
            carrier.boxed(), kind, self._title, rank, self._names, self._timeout
        )
        device = torch.device(device_type())
        _C.construct_as(self, internals.ProcessGroupBackend, lambda: carrier._get_backend(device))
        open_groups.append(self)

    def _connect(self) -> Any:
        """Returns a group that only carries backends to the core and back.

        See bindings/distributed.cc.
        """
        open_groups[:] = [other for other in open_groups if not other._core.has_left()]
        rank, names = self._rank, self._names
        carrier: Any = dist.ProcessGroup(self._store, rank, len(names))
        if len(names) > 1:
            # A new group may reuse the name of a destroyed one, so each use gets its own keys.
            store = PrefixStore(str(self._store.add(f"uses/{rank}", 1)), self._store)
            transport: Any = dist.ProcessGroupGloo
            settings = transport._Options()
            settings._timeout = self._timeout
            settings._devices = [_gloo_device(**(self._place or _place_towards(store)))]
            _call_roll(store, self._title, rank, names, self._timeout)
            gloo = transport(store, rank, len(names), settings)
            carrier._register_backend(torch.device("cpu"), carrier.BackendType.GLOO, gloo)
        return carrier

    def _reconnect(self) -> None:
        """Finishes the queued calls, and connects the ranks anew. Each of them has to call it."""
        self.shutdown()
        self._core.reconnect(self._connect().boxed(), self._timeout)
        open_groups.append(self)

    @property
    def options(self) -> Any:
        return self._options

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = timeout
        self._core.set_timeout(timeout)

    _set_default_timeout = set_timeout

    def _all_gather_uneven(
        self, output: torch.Tensor, input: torch.Tensor, splits: Sequence[int]
    ) -> dist.Work:
        return dist.Work.unbox(self._core.all_gather_uneven(output, input, splits))

    def _reduce_scatter_uneven(
        self, output: torch.Tensor, input: torch.Tensor, splits: Sequence[int], op: Any
    ) -> dist.Work:
        state: Any = (op if type(op) is dist.ReduceOp else dist.ReduceOp(op)).__getstate__()
        work = self._core.reduce_scatter_uneven(output, input, splits, int(state[0]), state[1])
        return dist.Work.unbox(work)
