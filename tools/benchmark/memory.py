"""Peak host memory: the resident size of a whole process that builds a model and runs it."""

import re
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cases
import child
import contenders
from cases import MODES, Case

# The later calls meet the optimizer's state that the first has made.
CALLS = 3


@dataclass(frozen=True)
class Peaks:
    """In bytes; ours are by mode."""

    cpu: int
    ours: dict[str, int]


def peak_bytes(case: str, name: str) -> int:
    contender = contenders.prepare(cases.find(case), name)
    for _ in range(CALLS):
        contender.call()
    # getrusage() would give the parent's peak if that were higher.
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


def measure(case: Case) -> Peaks:
    # Two at a time, as they spend most of it importing, on one core.
    with ThreadPoolExecutor(2) as pool:

        def start(name: str, **variables: str) -> Future[int]:
            return pool.submit(lambda: child.call(peak_bytes, case.name, name, **variables))

        # With cardless off, the CPU isn't charged for our libraries.
        cpu = start("CPU", CARDLESS_VENDOR="none")
        ours = {mode: start(mode) for mode in MODES}
    return Peaks(cpu.result(), {mode: future.result() for mode, future in ours.items()})
