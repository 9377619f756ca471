"""Reads this process's totals from the extension, and saves or prints them at exit."""

import os
import sys
from pathlib import Path
from typing import Any

from cardless import _C
from cardless._api import exiting, memory
from cardless._checks import findings, recording, sites
from cardless._summary import text, totals
from cardless._summary.totals import Device, Holder, Line, Op, Shortage, Totals, Wait

_SECONDS_FOR_QUEUED_WORK = 10.0

_shortages: dict[int, Shortage] = {}


def _line(number: int) -> Line:
    site = sites.numbered(number)
    return Line(file=site.file, line=site.line, code=site.code)


def _device(index: int, read: dict[str, Any]) -> Device:
    held = [Holder(at=_line(site), bytes=n, blocks=k) for site, (n, k) in read["held"].items()]
    return Device(
        index=index,
        capacity=_C.settings().memory_bytes,
        peak=read["peak"],
        peak_reserved=read["peak_reserved"],
        peak_at=_line(read["peak_site"]),
        held_at_peak=sorted(held, key=lambda holder: -holder["bytes"]),
        out_of_memory=_shortages.get(index),
        samples=read["samples"],
    )


def gather() -> Totals | None:
    """Returns the totals, or None if the device has not started or keeps none."""
    if (read := _C.summary()) is None:
        return None
    settings = _C.settings()
    ops = [
        Op(op=op, launches=count, host_seconds=seconds, estimated_seconds=estimate or None)
        for op, (count, seconds, estimate) in read["ops"].items()
    ]
    waits = [Wait(at=_line(at), count=n, host_seconds=t) for at, (n, t, _) in read["waits"].items()]
    unused = {"peak": 0, "peak_reserved": 0, "peak_site": -1, "held": {}, "samples": []}
    devices = dict.fromkeys(_shortages, unused) | read["devices"]
    return Totals(
        pid=os.getpid(),
        rank=findings.current_rank(),
        chip=settings.chip.name,
        is_dry_run=settings.is_dry_run,
        devices=[_device(index, devices[index]) for index in sorted(devices)],
        ops=sorted(ops, key=lambda op: (-(op["estimated_seconds"] or 0), -op["host_seconds"])),
        waits=sorted(waits, key=lambda wait: (-wait["count"], -wait["host_seconds"])),
    )


def _hand_on() -> None:
    if (gathered := gather()) is None:
        return
    if recording.journal_path:
        with recording.noting_loss():
            totals.save(gathered, Path(recording.journal_path).parent)
    else:
        print(text.describe(gathered), file=sys.stderr)


def _note_shortage(device: int, size: int) -> None:
    if device not in _shortages:
        _shortages[device] = Shortage(at=_line(sites.current_number()), bytes=size)
        # The totals are saved now, since a launcher may be about to kill this rank.
        if recording.journal_path:
            _hand_on()


def _at_exit() -> None:
    if _C.summary() is not None:
        # Queued work counts only once it has run.
        _C.drain(is_whole=True, limit=_SECONDS_FOR_QUEUED_WORK)
    _hand_on()


def watch() -> None:
    memory.out_of_memory_observers.append(_note_shortage)
    exiting.at_exit(_at_exit, priority=0)
