"""Writes the vendor's folder of results, of which there is one for each trace of each process."""

import csv
import datetime
import io
import itertools
import json
import os
import socket
from pathlib import Path

from cardless import _files
from torch_npu.profiler import _tables
from torch_npu.profiler._trace import Trace

_SUFFIX = "_ascend_pt"
_UNANALYSED = "FRAMEWORK/trace.json"


def _write(path: Path, data: object) -> None:
    path.parent.mkdir(exist_ok=True)
    _files.write_report(path, json.dumps(data))


def _make(parent: str | None, worker: str | None) -> Path:
    if parent is None:
        work = os.environ.get("ASCEND_WORK_PATH")
        parent = os.path.join(work, "profiling_data") if work else "."
    stem, now = f"{worker or socket.gethostname()}_{os.getpid()}", datetime.datetime.now()
    times = (now + datetime.timedelta(milliseconds=i) for i in itertools.count())
    paths = (Path(parent, f"{stem}_{f'{time:%Y%m%d%H%M%S%f}'[:-3]}{_SUFFIX}") for time in times)
    folder = next(path for path in paths if not path.exists())
    folder.mkdir(parents=True)
    return folder


def _analyse(folder: Path, trace: Trace) -> None:
    output = folder / "ASCEND_PROFILER_OUTPUT"
    _write(output / "trace_view.json", trace["traceEvents"])
    for name, (columns, rows) in _tables.of(trace).items():
        if rows:
            table = io.StringIO()
            csv.writer(table).writerows([columns, *rows])
            _files.write_report(output / name, table.getvalue())
    if communication := _tables.communication(trace):
        _write(output / "communication.json", communication)


def save(
    trace: Trace, metadata: object, parent: str | None, worker: str | None, analyse: bool
) -> None:
    folder = _make(parent, worker)
    rank = trace.get("distributedInfo", {}).get("rank")
    if rank is None:
        _write(folder / "profiler_info.json", {})
    else:
        _write(folder / f"profiler_info_{rank}.json", {"rank_id": rank})
    _write(folder / "profiler_metadata.json", metadata)
    if analyse:
        _analyse(folder, trace)
    else:
        _write(folder / _UNANALYSED, trace)


def analyse_all(path: Path) -> bool:
    """Analyses one trace's folder, or each such folder in `path`. Returns whether it found any."""
    folders = [each for each in (path, *path.glob(f"*{_SUFFIX}")) if (each / _UNANALYSED).exists()]
    for folder in folders:
        _analyse(folder, json.loads((folder / _UNANALYSED).read_text()))
    return bool(folders)
