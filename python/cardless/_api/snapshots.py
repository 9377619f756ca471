"""The allocator's state and history, in the format of PyTorch's memory viewer."""

import os
import pickle
import sys
from typing import Any

from cardless import _C, _files, _outputs
from cardless._api.devices import DeviceLike, device_count, device_index, init, is_initialized

_SNAPSHOT = _outputs.Kind("a memory snapshot", _outputs.starting_with(rb"\x80.{0,32}segments"))


def memory_snapshot() -> list[dict[str, Any]]:
    """Returns the segments of every device."""
    devices = range(device_count() if is_initialized() else 0)
    return [segment for index in devices for segment in _C.segments(index)]


def record_memory_history(
    enabled: str | bool | None = "all",
    context: str | None = "all",
    stacks: str = "all",
    max_entries: int = sys.maxsize,
    device: DeviceLike = None,
) -> None:
    """Works as `torch.cuda.memory._record_memory_history`, but records only Python frames."""
    for name, value, choices in [
        ("enabled", enabled, (None, "state", "all", False, True)),
        ("context", context, (None, "state", "alloc", "all")),
        ("stacks", stacks, ("python", "all")),
    ]:
        if value not in choices:
            raise ValueError(f"{name} must be one of {choices}, not {value!r}")
    init()
    traces = enabled in ("all", True)
    _C.capture_stacks(bool(enabled and context), traces and context == "all")
    for index in range(device_count()) if device is None else [device_index(device)]:
        _C.keep_history(index, max(1, max_entries) if traces else 0)


def snapshot(device: DeviceLike = None) -> dict[str, Any]:
    """Returns the segments and the recorded history. As on the card, they cover every device."""
    device_index(device)
    init()
    traces = [_C.history(index) for index in range(device_count())]
    return {"segments": memory_snapshot(), "device_traces": traces}


def dump_snapshot(filename: str | os.PathLike[str] = "dump_snapshot.pickle") -> None:
    """Writes `snapshot()` for pytorch.org/memory_viz."""
    _SNAPSHOT.check(filename)
    _files.write_report(filename, pickle.dumps(snapshot()))
