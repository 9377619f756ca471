"""Puts the ranges of `mstx` into a trace."""

import bisect
import collections
import os
from collections.abc import Iterable, Iterator

from torch_npu._marks import Range
from torch_npu.profiler import _trace
from torch_npu.profiler._trace import Event, Trace

_FIRST_TRACK = 1 << 30  # Track ids start above the id of any thread or stream.


class _Streams:
    def __init__(self, trace: Trace) -> None:
        self._tasks: dict[tuple[int, int], list[tuple[float, float]]] = {}
        for queued, task in _trace.tasks(trace):
            ended = task["ts"] + task["dur"]
            self._tasks.setdefault((task["pid"], task["tid"]), []).append((queued, ended))

    def reaches(self, stream: tuple[int, int], time: float) -> float:
        """Returns when a stream has finished all the work that was queued before `time`."""
        tasks = self._tasks.get(stream, [])
        earlier = bisect.bisect(tasks, (time,))
        return max(time, tasks[earlier - 1][1]) if earlier else time


def _event(each: Range, pid: int, times: list[float]) -> Event:
    shape = {"ph": "X", "dur": times[1] - times[0]} if times[1:] else {"ph": "i", "s": "t"}
    about = {"cat": "mstx", "name": each.message, "args": {"domain": each.domain}}
    return {**shape, **about, "pid": pid, "ts": times[0]}


def _rows(events: list[Event]) -> Iterator[tuple[int, Event]]:
    """Assigns each range to a row. Viewers need the ranges of one track to nest."""
    rows: list[list[float]] = []  # Each row has the end times of its open ranges.
    for event in sorted(events, key=lambda event: (event["ts"], -event.get("dur", 0))):
        end = event["ts"] + event.get("dur", 0)
        for ends in rows:
            while ends and ends[-1] <= event["ts"]:
                ends.pop()
        row = next((i for i, ends in enumerate(rows) if not ends or end <= ends[-1]), len(rows))
        if row == len(rows):
            rows.append([])
        rows[row].append(end)
        yield row, event


def add(trace: Trace, ranges: Iterable[Range]) -> None:
    streams, base = _Streams(trace), trace["baseTimeNanoseconds"]
    groups: dict[tuple[int, str], list[Event]] = collections.defaultdict(list)
    for each in ranges:
        times = [(time - base) / 1e3 for time in (each.start_ns, each.end_ns) if time is not None]
        title = f"mstx {each.domain}, thread {each.thread}"
        groups[os.getpid(), title].append(_event(each, os.getpid(), times))
        if each.stream:
            device, number = each.stream
            times = [streams.reaches(each.stream, time) for time in times]
            groups[device, f"mstx {each.domain}, stream {number}"].append(
                _event(each, device, times)
            )

    tracks: dict[tuple[int, str, int], int] = {}
    for (pid, title), events in groups.items():
        for row, event in _rows(events):
            event["tid"] = tracks.setdefault((pid, title, row), _FIRST_TRACK + len(tracks))
        trace["traceEvents"] += events
    trace["traceEvents"] += [
        {"ph": "M", "name": "thread_name", "pid": pid, "tid": track, "args": {"name": title}}
        for (pid, title, _), track in tracks.items()
    ]
