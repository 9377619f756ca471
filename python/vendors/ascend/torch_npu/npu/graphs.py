"""`torch.npu.graphs`."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from cardless._api import graphs
from cardless._api.graphed_callables import make_graphed_callables
from cardless._api.graphs import is_current_stream_capturing
from cardless._api.pools import graph_pool_handle
from torch_npu.npu import _graph_probes, _super_kernels
from torch_npu.npu._graph_handlers import NpuGraphOpHandler, register_npu_graph_handler
from torch_npu.npu._graph_updates import (
    Updates,
    graph_task_group_begin,
    graph_task_group_end,
    graph_task_update_begin,
    graph_task_update_end,
)
from torch_npu.npu._super_kernels import super_kernel_scope_begin, super_kernel_scope_end

__all__ = [
    "NPUGraph",
    "NpuGraphOpHandler",
    "graph",
    "graph_pool_handle",
    "graph_task_group_begin",
    "graph_task_group_end",
    "graph_task_update_begin",
    "graph_task_update_end",
    "is_current_stream_capturing",
    "make_graphed_callables",
    "register_npu_graph_handler",
    "super_kernel_scope_begin",
    "super_kernel_scope_end",
]

_graph_probes.register()


class NPUGraph(graphs.Graph):
    """A graph whose attention can be given new lengths between replays."""

    def __init__(self) -> None:
        super().__init__()
        self.auto_dispatch_capture = False
        self.graph_dispatch_mode = Updates()

    def reset(self) -> None:
        super().reset()
        self.graph_dispatch_mode = Updates()

    def super_kernel_optimize(
        self,
        optimize_options: dict[str, Any] | None = None,
        debug_options: dict[str, Any] | None = None,
    ) -> None:
        """Only checks the options, since on the card this changes the speed and no result."""
        _super_kernels.check_options(optimize_options, debug_options)
        self._whole("super_kernel_optimize")

    def update(self, cpu_update_input: Sequence[Mapping[str, Any]]) -> None:
        """Sets new arguments for each attention operator in the graph.

        One mapping applies to all.
        """
        if not self.auto_dispatch_capture:
            raise RuntimeError(
                "The current graph configuration does not support update. "
                "Capture it with auto_dispatch_capture=True."
            )
        self.graph_dispatch_mode.update(cpu_update_input)


class graph(graphs.Capturing):  # noqa: N801  The vendor's spelling.
    """A context that captures `npu_graph`. `auto_dispatch_capture` lets it be updated."""

    def __init__(
        self,
        npu_graph: NPUGraph,
        pool: graphs.PoolId | None = None,
        stream: torch.Stream | None = None,
        auto_dispatch_capture: bool = False,
        capture_error_mode: str = "global",
    ) -> None:
        super().__init__(npu_graph, pool, stream, capture_error_mode)
        npu_graph.auto_dispatch_capture = auto_dispatch_capture
        self._mode: contextlib.AbstractContextManager[Any] = (
            npu_graph.graph_dispatch_mode if auto_dispatch_capture else contextlib.nullcontext()
        )

    def __enter__(self) -> None:
        super().__enter__()
        self._mode.__enter__()

    def __exit__(self, kind: type[BaseException] | None, *exception: Any) -> None:
        self._mode.__exit__(kind, *exception)
        super().__exit__(kind, *exception)
