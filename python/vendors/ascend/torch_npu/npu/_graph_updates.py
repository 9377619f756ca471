"""Updates the attention operators in a captured graph, whose sequence lengths are host values."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from cardless import _C
from cardless._api import streams
from cardless._torch.internals import TorchDispatchMode, tree_leaves, tree_map_only
from torch_npu.npu._graph_handlers import NpuGraphOpHandler, handler_for
from torch_npu.npu.streams import ExternalEvent

_updating: dict[torch.Stream, _C.TaskGroup] = {}


def graph_task_group_begin(stream: torch.Stream) -> None:
    """Starts a group of captured operators that can later be replaced together."""
    _C.TaskGroup.begin(stream)


def graph_task_group_end(stream: torch.Stream) -> _C.TaskGroup:
    """Ends the group, and returns its handle."""
    return _C.TaskGroup.end(stream)


def graph_task_update_begin(stream: torch.Stream, handle: _C.TaskGroup) -> None:
    """Starts an update: later operators on `stream` replace the group's instead of running."""
    handle.begin_update(stream)
    _updating[stream] = handle


def graph_task_update_end(stream: torch.Stream) -> None:
    """Ends the update. The caller then records the group's event, which a replay waits for."""
    if stream not in _updating:
        raise RuntimeError(f"No update has begun on {stream}.")
    _updating.pop(stream).end_update()


@functools.cache
def _update_stream(device: int) -> torch.Stream:
    return streams.Stream(device)


class _Task(NamedTuple):
    """One captured call. Handlers know its first three fields by these names."""

    op_cache_entry: Any
    args: list[Any]
    kwargs: dict[str, Any]
    handler: type[NpuGraphOpHandler]
    results: Any
    event: ExternalEvent
    group: _C.TaskGroup

    def update(self, changes: Mapping[str, Any], stream: torch.Stream) -> None:
        self.kwargs.update({name: changes[name] for name in changes.keys() & self.kwargs})
        self.handler.update_args(self, changes)
        graph_task_update_begin(stream, self.group)
        try:
            results = tree_leaves(self.op_cache_entry(*self.args, **self.kwargs))
            for old, new in zip(tree_leaves(self.results), results, strict=True):
                if new is not None and new.data_ptr() != old.data_ptr():
                    old.copy_(new)
        finally:
            graph_task_update_end(stream)
        self.event.record(stream)


class Updates(TorchDispatchMode):
    """Captures each updatable operator as a group of its own, which waits for an event."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._tasks: list[_Task] = []

    @property
    def update_stream(self) -> torch.Stream:
        return _update_stream(_C.current_device())

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if not (handler := handler_for(func, args, kwargs)):
            return func(*args, **kwargs)
        func, args, kwargs = handler.prepare_capture(func, args, kwargs)
        stream, event = streams.current_stream(), ExternalEvent()
        event.wait(stream)
        event.reset(stream)
        graph_task_group_begin(stream)
        try:
            results = func(*args, **kwargs)
        finally:
            group = graph_task_group_end(stream)
        tensors = [each.name for each in func._schema.arguments if "Tensor" in str(each.type)]
        recorded = {key: handler.record_wrap_kwarg(key, kwargs[key], tensors) for key in kwargs}
        kept = tree_map_only(torch.Tensor, torch.Tensor.detach, results)
        self._tasks.append(_Task(func, list(args), recorded, handler, kept, event, group))
        return handler.postprocess_result(results, kwargs)

    def update(self, changes: Sequence[Mapping[str, Any]]) -> None:
        if len(changes) not in (1, len(self._tasks)):
            raise RuntimeError(
                f"The graph has {len(self._tasks)} operators to update, but cpu_update_input has "
                f"{len(changes)} elements."
            )
        with streams.stream(self.update_stream), torch.inference_mode():
            for i, task in enumerate(self._tasks):
                task.update(changes[i % len(changes)], self.update_stream)
