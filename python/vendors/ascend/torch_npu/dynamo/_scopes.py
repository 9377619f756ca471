"""Scopes that tell the card's compiler how to schedule operators. They change no result."""

import contextlib

import torch


def limit_core_num(
    op_aicore_num: int, op_vectorcore_num: int, stream: torch.Stream | None = None
) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


def npu_stream_switch(
    stream_tag: str, stream_priority: int = 0, enable_inner_parallel: bool = True
) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


def super_kernel(scope: str, options: str = "") -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


def deterministic(level: int) -> contextlib.nullcontext[None]:
    """Every kernel is deterministic already."""
    return contextlib.nullcontext()


def npu_wait_tensor(self: torch.Tensor, dependency: torch.Tensor) -> torch.Tensor:
    """Returns `self`, since a graph's operators run in the order of the program."""
    return self
