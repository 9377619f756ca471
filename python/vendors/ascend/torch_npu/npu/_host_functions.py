"""Python functions that run in stream order."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from cardless import _C
from cardless._api import host_calls, streams


def _launch_host_func(op_stream: torch.Stream, fn: Callable[[Any], object], user_data: Any) -> None:
    """Calls `fn(user_data)` after the stream's queued work, or at each replay of a capture."""
    with streams.stream(op_stream):
        host_calls.queue(functools.partial(fn, user_data))


def _subscribe_report(op_stream: torch.Stream) -> None:
    """Only checks the stream, since here each stream has a thread for its host functions."""
    _C.stream_handle(op_stream)


_unsubscribe_report = _subscribe_report
