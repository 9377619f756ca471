"""What a process pays once: compiling a model, and loading the backend."""

import os
import statistics
import subprocess
import sys
import tempfile

import _cardless_site

import cardless
import cases
import child
import contenders
import peers
import timing
from cases import Case
from contenders import Contender
from timing import Samples


def first_call_excess(case: Case, contender: Contender) -> float:
    first = timing.seconds_of_call(contender)
    warm = statistics.median(timing.seconds_of_call(contender) for _ in range(3))
    contenders.check_all(case, [contenders.prepare(case, "CPU"), contender])
    return first - warm


def jit_here(name: str) -> dict[str, float]:
    case = cases.find(name)
    excess = first_call_excess(case, contenders.prepare(case, "JIT"))
    return {
        "JIT: tracing and emitting": cardless._C.compile_seconds(),
        "JIT: the first call less a warm one": excess,
    }


def inductor_here(name: str) -> float:
    case = cases.find(name)
    peer = peers.inductor(case.prepare)
    return first_call_excess(case, Contender(peer.name, peer.work))


def jit_seconds(case: Case, rounds: int) -> dict[str, Samples]:
    runs = [child.call(jit_here, case.name) for _ in range(rounds)]
    return {measure: [run[measure] for run in runs] for measure in runs[0]}


def inductor_seconds(case: Case) -> float:
    # Its precompiled headers go under TMPDIR, whatever the cache's folder is.
    with tempfile.TemporaryDirectory() as cold:
        return child.call(inductor_here, case.name, TORCHINDUCTOR_CACHE_DIR=cold, TMPDIR=cold)


# PyTorch searches the entry points with or without a backend, so that counts as its own time.
_AUTOLOAD = """
from time import perf_counter as now
start = now()
import torch
from importlib.metadata import entry_points
backends = entry_points(group="torch.backends")
between = now()
for backend in backends:
    backend.load()()
end = now()
assert torch.get_device_module().__name__.startswith({package!r})
print((end - between) / (between - start))
"""


def _autoload_share(vendor: str) -> float:
    source = _AUTOLOAD.format(package=_cardless_site.PACKAGES[vendor])
    variables = os.environ | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "CARDLESS_VENDOR": vendor}
    return float(subprocess.check_output([sys.executable, "-c", source], env=variables))


def autoload_shares(rounds: int) -> dict[str, Samples]:
    """What loading each vendor adds to `import torch`, both timed in each new process."""
    return {
        vendor: [_autoload_share(vendor) for _ in range(rounds)]
        for vendor in _cardless_site.PACKAGES
    }
