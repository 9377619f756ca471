"""Captures a compiled graph and replays it, as the backends that are named for graphs do."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule

from cardless import _C
from cardless._api import devices, graphs, pools, streams
from cardless._compile import capture_facts
from cardless._torch import internals

Run = Callable[[list[Any]], Any]

_capture_lock = threading.RLock()  # All captures use one stream.


class Settings(NamedTuple):
    """How a backend captures. The defaults are those of Inductor's mode `reduce-overhead`."""

    # Whether a graph that works on the host, sizes a result by values or overwrites an input is
    # captured all the same, and so fails if it waits.
    captures_any_graph: bool = False
    clones_results: bool = True
    error_mode: str = "thread_local"
    limit: int = 64  # Calls with further shapes run uncaptured.
    pool: graphs.PoolId | None = None
    shares_pool: bool = True  # Whether the captures for different shapes share their memory.


def _address(tensor: torch.Tensor) -> int:
    # The sanitizer would take a tensor for written once its address has been asked for.
    return int(_C.peeking_at_addresses(tensor.data_ptr, (tensor,)))


def _key(argument: Any) -> Hashable:
    """Returns all that a capture fixes about an argument, but for its address."""
    if not isinstance(argument, torch.Tensor):
        return repr(argument)
    if argument.is_cpu and argument.dim() == 0:  # Dynamo passes a float that varies in this form.
        return repr(argument.item())
    return argument.shape, argument.stride(), argument.dtype, argument.device


class _Captured(NamedTuple):
    graph: graphs.Graph
    arguments: list[Any]
    results: Any
    addresses: dict[int, int]  # These are of the arguments that the graph reads where they are.
    copied: frozenset[int]  # A replay first copies these arguments into the graph's own tensors.


def _handed_out(captured: _Captured, arguments: list[Any], clones: bool) -> Any:
    """Returns a replay's results, which share storages as those of a plain call would."""
    # This maps each of the graph's storages to the caller's, and to the bytes by which it is ahead.
    places: dict[torch.UntypedStorage, tuple[torch.UntypedStorage, int]] = {}
    for own, given in zip(captured.arguments, arguments, strict=True):
        if isinstance(own, torch.Tensor):
            shift = int(given.storage_offset() - own.storage_offset()) * own.itemsize
            places[own.untyped_storage()] = given.untyped_storage(), shift

    def hand_out(result: torch.Tensor) -> torch.Tensor:
        own = result.untyped_storage()
        if own not in places:
            places[own] = own.clone() if clones else own, 0
        storage, shift = places[own]
        offset = result.storage_offset() + shift // result.itemsize
        return result.new_empty(0).set_(storage, offset, result.shape, result.stride())

    return internals.tree_map_only(torch.Tensor, hand_out, captured.results)


class Replaying:
    """Runs the first call with each shape as it is, captures it, and replays it from then on.

    A tensor is read where it is, as weights are, until a call brings one at another address. That
    call captures again, with a tensor of the graph's own for that argument.
    """

    def __init__(self, root: GraphModule, settings: Settings) -> None:
        """`root` has to be functional still."""
        self._settings, self._facts = settings, capture_facts.read(root)
        is_plain = not (self._facts.needs_host or self._facts.overwritten)
        self._captures = self._facts.device is not None and (
            is_plain or settings.captures_any_graph
        )
        self._pool = settings.pool or (pools.graph_pool_handle() if settings.shares_pool else None)
        self._by_key: dict[Hashable, _Captured] = {}
        # Calls share the captures' tensors, so each follows the last, on any thread or stream.
        self._lock = threading.RLock()
        self._last_stream: torch.Stream | None = None

    def call(self, run: Run, arguments: list[Any]) -> Any:
        if not self._captures or graphs.is_current_stream_capturing():
            return run(arguments)
        with self._lock, devices.device(self._facts.device):
            return self._call(run, arguments)

    def _call(self, run: Run, arguments: list[Any]) -> Any:
        key = tuple(map(_key, arguments))
        copied: frozenset[int] = frozenset()
        if captured := self._by_key.get(key):
            known = captured.addresses
            moved = [index for index in known if _address(arguments[index]) != known[index]]
            if not moved:
                return self._replay(captured, arguments)
            copied = captured.copied | {i for i in moved if self._is_copyable(i, arguments[i])}
        elif len(self._by_key) >= self._settings.limit:
            return run(arguments)
        results = run(list(arguments))
        try:
            captured = self._capture(run, arguments, copied)
        except NotImplementedError:  # The card could capture this, but cardless cannot.
            self._captures = False
            return results
        if self._facts.needs_host:  # The capture has only shown that the graph does not wait.
            self._captures = False
        else:
            self._by_key[key] = captured
        return results

    def _is_copyable(self, index: int, tensor: torch.Tensor) -> bool:
        is_in_place = self._facts.reads_storages or index in self._facts.overwritten
        return not is_in_place and 0 not in tensor.stride()

    def _capture(self, run: Run, given: list[Any], copied: frozenset[int]) -> _Captured:
        arguments, addresses = list(given), {}
        # An inference tensor could not be refilled by a later call outside inference mode.
        with torch.inference_mode(False), torch.no_grad():
            for index, each in enumerate(given):
                if index in copied:
                    arguments[index] = each.new_empty_strided(each.shape, each.stride())
                elif isinstance(each, torch.Tensor) and not each.is_cpu:
                    addresses[index] = _address(each)
                elif index in self._facts.overwritten:
                    arguments[index] = each.clone()
        graph = graphs.Graph()
        # The host does run its part during a capture, which must leave no trace.
        with (
            _capture_lock,
            torch.random.fork_rng(devices=[]),
            graphs.Capturing(graph, self._pool, None, self._settings.error_mode),
        ):
            results = run(list(arguments))
        return _Captured(graph, arguments, results, addresses, copied)

    def _replay(self, captured: _Captured, arguments: list[Any]) -> Any:
        stream = streams.current_stream()
        if self._last_stream is not None and self._last_stream != stream:
            stream.wait_stream(self._last_stream)
        self._last_stream = stream
        with torch.no_grad():
            for index in captured.copied:
                captured.arguments[index].copy_(arguments[index])
            captured.graph.replay()
            return _handed_out(captured, arguments, self._settings.clones_results)
