"""Writes a snapshot of the allocator when it runs out of memory, for OOM_SNAPSHOT_ENABLE."""

import csv
import functools
import io
import os
import time
import warnings
from pathlib import Path

from cardless import _files
from cardless._api import memory, snapshots

_HISTORY = {"1": "all", "2": "state"}


def _dump(folder: Path, device: int, size: int) -> None:
    stem = folder / f"oom_snapshot_{os.getpid()}_{time.strftime('%Y%m%d%H%M%S')}"
    usage = memory.memory_allocated(device), memory.memory_reserved(device)
    try:
        snapshots.dump_snapshot(stem.with_suffix(".pickle"))
        table = io.StringIO()
        heads = ["Device", "Requested(B)", "Allocated(B)", "Reserved(B)"]
        csv.writer(table).writerows([heads, [f"NPU:{device}", size, *usage]])
        _files.write_report(stem.with_suffix(".csv"), table.getvalue())
    except OSError as error:  # This must not hide the program's out-of-memory error.
        warnings.warn(f"OOM_SNAPSHOT_PATH is invalid: {error}", stacklevel=1)


def start_if_asked() -> None:
    level = os.environ.get("OOM_SNAPSHOT_ENABLE", "").strip() or "0"
    if level == "0":
        return
    if level not in _HISTORY:
        raise RuntimeError(f"OOM_SNAPSHOT_ENABLE={level!r} is not valid. It accepts 0, 1 or 2.")
    folder = Path(os.environ.get("OOM_SNAPSHOT_PATH", "")).absolute()
    snapshots.record_memory_history(_HISTORY[level])
    memory.out_of_memory_observers.append(functools.partial(_dump, folder))
