"""Makes the vendor's tables of kernels, operators, memory, steps and communication from a trace."""

import bisect
import collections
from collections.abc import Iterable, Iterator
from typing import Any

from cardless._summary.text import CAVEAT
from torch_npu.profiler import _trace
from torch_npu.profiler._trace import Event, Trace

Row = list[object]
_MIB = 2**20


def _of_kind(trace: Trace, *kinds: str) -> list[Event]:
    """Returns these events in the order of their starts, with an outer one before its parts."""
    events = (event for event in trace["traceEvents"] if event.get("cat") in kinds)
    return sorted(events, key=lambda event: (event["ts"], -event.get("dur", 0)))


def _kernels(trace: Trace) -> list[tuple[str, Event]]:
    """Returns each kernel with the step that queued it."""
    steps = [
        (event["ts"], event["name"].partition("#")[2])
        for event in _of_kind(trace, "user_annotation")
        if event["name"].startswith("ProfilerStep#")
    ]
    ops = _of_kind(trace, "cpu_op")
    collectives = {op["args"].get("External id") for op in ops if op["name"].startswith("c10d::")}
    kernels, last_end = [], 0.0
    for queued, task in _trace.tasks(trace):
        end = task["ts"] + task["dur"]
        if task["args"].get("External id", -1) in collectives:
            # The trace marks only the end of a collective, which began after the work before it.
            start = min(task["ts"], max(queued, last_end))
            task = {**task, "ts": start, "dur": end - start, "communicates": True}
        last_end = end
        begun = bisect.bisect(steps, (queued,))
        if task["cat"] == "kernel":
            kernels.append((steps[begun - 1][1] if begun else "", task))
    return kernels


def _type(kernel: Event) -> str:
    return str(kernel["name"].removeprefix("kernel "))


def _communicates(kernel: Event) -> bool:
    return "communicates" in kernel


def _kernel_rows(trace: Trace) -> Iterator[Row]:
    for step, kernel in _kernels(trace):
        estimate = kernel["args"].get("estimated card time (us)", "")
        place = [step, kernel["pid"], kernel["tid"]]
        yield [*place, kernel["name"], _type(kernel), kernel["ts"], kernel["dur"], estimate]


def _statistic_rows(trace: Trace) -> Iterator[Row]:
    durations = collections.defaultdict(list)
    for _, kernel in _kernels(trace):
        durations[kernel["pid"], _type(kernel)].append(kernel["dur"])
    whole = sum(map(sum, durations.values())) or 1
    for key, times in sorted(durations.items(), key=lambda item: -sum(item[1])):
        total = sum(times)
        spread = [min(times), total / len(times), max(times)]
        yield [*key, len(times), total, *spread, 100 * total / whole]


def _operator_rows(trace: Trace) -> Iterator[Row]:
    """An operator's total includes the operators that it calls, and its self time does not."""
    on_device: dict[int, float] = collections.defaultdict(float)
    for _, task in _trace.tasks(trace):
        on_device[task["args"].get("External id")] += task["dur"]
    timed, open_ones = [], collections.defaultdict[int, list[dict[str, Any]]](list)
    for event in _of_kind(trace, "cpu_op", "user_annotation"):
        own = on_device[event["args"].get("External id", -1)]
        op = {**event, "host": event["dur"], "own": own, "device": own}
        callers = open_ones[event["tid"]]
        while callers and callers[-1]["ts"] + callers[-1]["dur"] <= event["ts"]:
            callers.pop()
        for caller in callers:
            caller["device"] += own
        if callers:
            callers[-1]["host"] -= event["dur"]
        callers.append(op)
        timed.append(op)
    for op in timed:
        shapes = ";".join(",".join(map(str, dims)) for dims in op["args"].get("Input Dims", []))
        yield [op["name"], shapes, op["host"], op["dur"], op["own"], op["device"]]


def _allocations(trace: Trace) -> list[Event]:
    events = _of_kind(trace, "cpu_instant_event")
    return [e for e in events if e["name"] == "[memory]" and e["args"]["Device Id"] >= 0]


def _totals(event: Event) -> Row:
    return [event["args"][f"Total {kind}"] / _MIB for kind in ("Allocated", "Reserved")]


def _record_rows(trace: Trace) -> Iterator[Row]:
    for event in _allocations(trace):
        yield ["PTA", event["ts"], *_totals(event), f"NPU:{event['args']['Device Id']}"]


def _block_rows(trace: Trace) -> Iterator[Row]:
    """Yields a row for each allocation, named after the operator that began last before it."""
    ops = _of_kind(trace, "cpu_op")
    events = _allocations(trace)
    releases: dict[int, Event] = {}
    rows = []
    for event in reversed(events):
        facts = event["args"]
        if facts["Bytes"] < 0:
            releases[facts["Addr"]] = event
            continue
        end = releases.pop(facts["Addr"], None)
        lifetime = [end["ts"], end["ts"] - event["ts"]] if end else ["", ""]
        begun = bisect.bisect(ops, event["ts"], key=lambda op: op["ts"])
        block = [ops[begun - 1]["name"] if begun else "", facts["Bytes"] / 1024, event["ts"]]
        rows.append([*block, *lifetime, *_totals(event), f"NPU:{facts['Device Id']}"])
    return reversed(rows)


def _covered(kernels: Iterable[Event]) -> float:
    """Returns the time during which at least one of the kernels ran."""
    total = reached = 0.0
    for start, end in sorted((each["ts"], each["ts"] + each["dur"]) for each in kernels):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


def _step_rows(trace: Trace) -> Iterator[Row]:
    steps = collections.defaultdict(list)
    for step, kernel in _kernels(trace):
        steps[kernel["pid"], step].append(kernel)
    for key, kernels in steps.items():
        stage = max(k["ts"] + k["dur"] for k in kernels) - min(k["ts"] for k in kernels)
        busy, talking = _covered(kernels), _covered(filter(_communicates, kernels))
        computing = _covered(kernel for kernel in kernels if not _communicates(kernel))
        exposed = busy - computing
        yield [*key, computing, exposed, talking - exposed, talking, stage - busy, stage]


_TABLES = {
    "kernel_details.csv": (
        _kernel_rows,
        "Step Id;Device_id;Stream ID;Name;Type;Start Time(us);Duration(us);"
        f"Estimated Card Time(us) ({CAVEAT})",
    ),
    "op_statistic.csv": (
        _statistic_rows,
        "Device_id;OP Type;Count;Total Time(us);Min Time(us);Avg Time(us);Max Time(us);Ratio(%)",
    ),
    "operator_details.csv": (
        _operator_rows,
        "Name;Input Shapes;Host Self Duration(us);Host Total Duration(us);"
        "Device Self Duration(us);Device Total Duration(us)",
    ),
    "memory_record.csv": (
        _record_rows,
        "Component;Timestamp(us);Total Allocated(MB);Total Reserved(MB);Device Type",
    ),
    "operator_memory.csv": (
        _block_rows,
        "Name;Size(KB);Allocation Time(us);Release Time(us);Duration(us);"
        "Allocation Total Allocated(MB);Allocation Total Reserved(MB);Device Type",
    ),
    "step_trace_time.csv": (
        _step_rows,
        "Device_id;Step;Computing;Communication(Not Overlapped);Overlapped;Communication;Free;"
        "Stage",
    ),
}


def of(trace: Trace) -> dict[str, tuple[list[str], list[Row]]]:
    """Returns the columns and the rows of each table, by the name of its file."""
    return {
        name: (
            columns.split(";"),
            [[f"{x:.3f}" if isinstance(x, float) else x for x in row] for row in rows(trace)],
        )
        for name, (rows, columns) in _TABLES.items()
    }


def communication(trace: Trace) -> dict[str, Any]:
    """Returns the times of each step's collectives, and of its sends and receives."""
    steps: dict[str, Any] = collections.defaultdict(lambda: {"p2p": {}, "collective": {}})
    for step, kernel in _kernels(trace):
        if _communicates(kernel):
            name = _type(kernel)
            calls = steps[f"step{step}"]["p2p" if name in ("send", "recv") else "collective"]
            times = {"Start Timestamp(us)": kernel["ts"], "Elapse Time(ms)": kernel["dur"] / 1e3}
            calls[f"{name}_{len(calls)}"] = {"Communication Time Info": times}
    return dict(steps)
