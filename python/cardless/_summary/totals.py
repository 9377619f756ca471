"""The totals of one process. They are plain data, which reaches `cardless run` as JSON."""

import json
from pathlib import Path
from typing import TypedDict

from cardless import _files


class Line(TypedDict):
    file: str
    line: int
    code: str


class Op(TypedDict):
    op: str
    launches: int
    host_seconds: float  # This time is measured on the host.
    estimated_seconds: float | None  # This is the card's estimated time, if its rates are known.


class Wait(TypedDict):
    at: Line
    count: int
    host_seconds: float


class Holder(TypedDict):
    at: Line
    bytes: int
    blocks: int


class Shortage(TypedDict):
    at: Line
    bytes: int


class Device(TypedDict):
    index: int
    capacity: int
    peak: int
    peak_reserved: int
    peak_at: Line
    held_at_peak: list[Holder]  # Blocks are grouped by the line that allocated them, largest first.
    out_of_memory: Shortage | None  # This is the first allocation that failed.
    # Each sample is a time in seconds, and the peak allocated and reserved bytes around it.
    samples: list[tuple[float, int, int]]


class Totals(TypedDict):
    pid: int
    rank: int | None
    chip: str
    is_dry_run: bool
    devices: list[Device]
    ops: list[Op]  # They are sorted by falling estimate, and then by falling host time.
    waits: list[Wait]  # The most frequent wait comes first.


def save(totals: Totals, folder: Path) -> None:
    _files.write(folder / f"totals-{totals['pid']}.json", json.dumps(totals).encode())


def load_all(folder: Path) -> list[Totals]:
    found: list[Totals] = [json.loads(path.read_text()) for path in folder.glob("totals-*.json")]
    return sorted(found, key=lambda totals: (totals["rank"] or 0, totals["pid"]))
