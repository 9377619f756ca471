"""The vendor's entry to PyTorch's pipeline parallelism."""

from typing import Any

import torch
from torch.distributed import pipelining

__all__ = ["pipeline"]


def pipeline(
    module: torch.nn.Module,
    mb_args: tuple[Any, ...],
    mb_kwargs: dict[str, Any] | None = None,
    split_spec: Any = None,
    split_policy: Any = None,
    mode: str | None = None,
    atomic_units: list[str] | None = None,
) -> pipelining.Pipe:
    """Splits a module into stages, by tracing it with `torch.export`."""
    if mode == "fx":
        raise NotImplementedError("cardless does not implement the `mode` 'fx' of `pipeline`.")
    if mode not in (None, "export"):
        raise ValueError(f"`mode` is {mode!r}, but may be None, 'export' or 'fx'.")
    if atomic_units is not None:
        raise ValueError("`atomic_units` is only for the `mode` 'fx'.")
    return pipelining.pipeline(module, mb_args, mb_kwargs, split_spec, split_policy)
