"""Graphs, under the vendor's names."""

import torch

from cardless._api import graphs
from cardless._api.graphed_callables import make_graphed_callables
from cardless._api.graphs import is_current_stream_capturing
from cardless._api.pools import graph_pool_handle
from cardless._checks import rules

__all__ = [
    "MUSAGraph",
    "graph",
    "graph_pool_handle",
    "is_current_stream_capturing",
    "make_graphed_callables",
]


class MUSAGraph(graphs.Graph):
    """A captured graph. A replay uses the same memory as the capture, and new random numbers."""

    def capture_begin(
        self, pool: graphs.PoolId | None = None, capture_error_mode: str = "global"
    ) -> None:
        rules.check_chip("graphs-absent", "capture_begin")
        super().capture_begin(pool, capture_error_mode)


class graph(graphs.Capturing):  # noqa: N801  The vendor's spelling.
    """A context that captures `musa_graph`."""

    def __init__(
        self,
        musa_graph: MUSAGraph,
        pool: graphs.PoolId | None = None,
        stream: torch.Stream | None = None,
        capture_error_mode: str = "global",
    ) -> None:
        super().__init__(musa_graph, pool, stream, capture_error_mode)
