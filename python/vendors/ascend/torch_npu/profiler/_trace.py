"""Reads and edits Kineto's trace as JSON data."""

import json
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

Event = dict[str, Any]
Trace = dict[str, Any]

_ON_DEVICE = ("kernel", "gpu_memcpy")
_RANGE_NAME = re.compile(r'(user_annotation",\s*"name": )"(.*)"(?=,\s*"pid": )')


def read(export: Callable[[str], object]) -> Trace:
    with tempfile.TemporaryDirectory(prefix="cardless-") as folder:
        export(f"{folder}/trace.json")
        text = Path(folder, "trace.json").read_text(encoding="utf-8", errors="replace")
    # Kineto does not escape the names that users give to `record_function`.
    text = _RANGE_NAME.sub(lambda match: match[1] + json.dumps(match[2]), text)
    trace: Trace = json.loads(text, strict=False)
    trace.pop("traceName", None)
    trace["traceEvents"] = list(_named_once(trace["traceEvents"]))
    return trace


def _named_once(events: list[Event]) -> Iterator[Event]:
    """Drops repeated and unused track names.

    Kineto also names sixteen GPUs, whose ids are those of the simulated devices, and viewers show
    the last name.
    """
    used = {event["pid"] for event in events if event["ph"] != "M"}
    named = set()
    for event in events:
        if event["ph"] == "M":
            key = event["name"], event["pid"], event["tid"]
            if key in named or event["pid"] not in used:
                continue
            named.add(key)
        yield event


def tasks(trace: Trace) -> list[tuple[float, Event]]:
    """Returns each task that ran on a stream with the time when it was queued, in that order."""
    events = trace["traceEvents"]
    queued = {
        event["args"]["correlation"]: event["ts"]
        for event in events
        if event.get("cat") == "privateuse1_runtime"
    }
    found = [
        (queued[event["args"]["correlation"]], event)
        for event in events
        if event.get("cat") in _ON_DEVICE
    ]
    return sorted(found, key=lambda task: task[0])


def chart_memory(trace: Trace) -> None:
    """Adds counter events for memory, since viewers do not plot Kineto's allocation marks."""
    events = trace["traceEvents"]
    for event in [event for event in events if event.get("name") == "[memory]"]:
        if (device := event["args"]["Device Id"]) >= 0:
            sizes = {kind: event["args"][f"Total {kind}"] for kind in ("Allocated", "Reserved")}
            name = f"Bytes on NPU {device}"
            events.append(
                {"ph": "C", "name": name, "pid": event["pid"], "ts": event["ts"], "args": sizes}
            )


def drop_tasks(trace: Trace) -> None:
    dropped = (*_ON_DEVICE, "privateuse1_runtime", "ac2g")
    trace["traceEvents"] = [e for e in trace["traceEvents"] if e.get("cat") not in dropped]
