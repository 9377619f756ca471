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
    host_seconds: float  # Measured.
    estimated_seconds: float | None  # The card's, where its rates are known.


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
    held_at_peak: list[Holder]  # By the line that allocated it, most first.
    out_of_memory: Shortage | None  # The first.
    samples: list[tuple[float, int, int]]  # Seconds, and the most allocated and reserved then.


class Totals(TypedDict):
    pid: int
    rank: int | None
    chip: str
    is_dry_run: bool
    devices: list[Device]
    ops: list[Op]  # The costliest first: by estimate, or with none by the host's time.
    waits: list[Wait]  # The most frequent first.


def save(totals: Totals, folder: Path) -> None:
    _files.write(folder / f"totals-{totals['pid']}.json", json.dumps(totals).encode())


def load_all(folder: Path) -> list[Totals]:
    found: list[Totals] = [json.loads(path.read_text()) for path in folder.glob("totals-*.json")]
    return sorted(found, key=lambda totals: (totals["rank"] or 0, totals["pid"]))
