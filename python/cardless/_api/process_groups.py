"""Tells torch.distributed how to make the device's process groups, and closes them at exit."""

import atexit
import dataclasses
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch.distributed as dist

from cardless import _C
from cardless._api.devices import device_type

if TYPE_CHECKING:
    from cardless._api.distributed import Backend

# This list keeps the Python objects alive, since PyTorch holds only their C++ bases.
open_groups: list["Backend"] = []


def _close_groups() -> None:
    """Finishes each group's queued collectives at exit, since other ranks may wait for them."""
    if _C.in_forked_child():
        return
    failed = False
    for group in open_groups:
        if crash := getattr(sys, "last_value", None):
            group._core.leave(f"has died of {type(crash).__name__}: {crash}")
            continue
        try:
            group.shutdown()
        except RuntimeError as error:
            print(
                f"cardless: the program ended without collecting this error.\n{error}",
                file=sys.stderr,
            )
            failed = True
    if failed and _C.settings().has_watchdog:
        sys.stdout.flush()
        os._exit(1)


def register_backend(name: str, load_class: Callable[[], Any]) -> None:
    """Makes `name` the device's default backend.

    `load_class` returns a Backend with its own `Options`. It is called only when a group is made.
    """

    def create(group: Any, options: Any) -> Any:
        cls = load_class()
        options = dataclasses.replace(
            options if isinstance(options, cls.Options) else cls.Options(),
            global_ranks_in_group=group.global_ranks_in_group,
            group_id=group.group_id,
            _timeout=group.timeout,
        )
        return cls(group.store, group.group_rank, group.group_size, options)

    dist.Backend.register_backend(name, create, extended_api=True, devices=[device_type()])
    atexit.register(_close_groups)
