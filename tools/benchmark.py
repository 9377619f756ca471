"""Times cardless beside PyTorch's CPU backend, in one run, with the same threads.

Each result is checked against the CPU's before it is timed. The contenders take
turns, so that a noisy host slows them alike. A ratio above 1 means that cardless
is the faster.
"""

import argparse
import copy
import functools
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import torchvision

import cardless
import torch_npu

Work = Callable[[], list[torch.Tensor]]

# OpenMP's threads spin for 200 ms after their last work, on the cores that we need.
SETTLE_SECONDS = 0.25
SAMPLE_SECONDS = 0.3
CONTENDERS = {"cpu": ("cpu", False), "jit": ("npu", True), "precompiled": ("npu", False)}


@dataclass(frozen=True)
class Case:
    name: str
    # Gives the same work for each device. The results are held, so none can be dropped.
    prepare: Callable[[str], Work]


def matmul(m: int, k: int, n: int, device: str) -> Work:
    a, b = torch.randn(m, k).to(device), torch.randn(k, n).to(device)
    return lambda: [a @ b]


def resnet50(height: int, width: int, device: str) -> Work:
    model = copy.deepcopy(random_resnet50()).to(device)
    image = torch.randn(1, 3, height, width, generator=torch.Generator()).to(device)
    return lambda: [model(image)]


@functools.cache
def random_resnet50() -> torch.nn.Module:
    model: torch.nn.Module = torchvision.models.resnet50()
    return model.eval()


def small_adds(count: int, device: str) -> Work:
    a, b = torch.randn(16).to(device), torch.randn(16).to(device)
    return lambda: [a + b for _ in range(count)]


CASES = [
    Case("matmul fp32 1024x1024x1024", functools.partial(matmul, 1024, 1024, 1024)),
    Case("matmul fp32 997x1213x859", functools.partial(matmul, 997, 1213, 859)),
    Case("ResNet-50 224x224", functools.partial(resnet50, 224, 224)),
    Case("ResNet-50 193x261", functools.partial(resnet50, 193, 261)),
    Case("2,000 adds of 16 values", functools.partial(small_adds, 2000)),
]


def seconds_per_call(work: Work) -> float:
    """The median over a short spell, each call including the wait for the device."""
    time.sleep(SETTLE_SECONDS)
    times: list[float] = []
    while sum(times) < SAMPLE_SECONDS or len(times) < 3:
        start = time.perf_counter()
        results = work()
        if not results[0].is_cpu:
            torch_npu.npu.synchronize()
        del results
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def check(name: str, work: Work, expected: torch.Tensor) -> None:
    cardless.reset_stats()
    error = (work()[-1].cpu() - expected).abs().max() / expected.abs().max()
    if not error < 1e-4 or cardless.stats()["fallback"]:
        raise SystemExit(f"{name} is off by {error:.2g}; it ran {cardless.stats()}")


def measure(case: Case, rounds: int) -> dict[str, list[float]]:
    works = {}
    for device in ("cpu", "npu"):
        torch.manual_seed(0)
        works[device] = case.prepare(device)
    expected = works["cpu"]()[-1]

    times: dict[str, list[float]] = {contender: [] for contender in CONTENDERS}
    for _ in range(rounds):
        for contender, (device, jit) in CONTENDERS.items():
            torch_npu.npu.set_compile_mode(jit_compile=jit)
            check(f"{case.name} ({contender})", works[device], expected)
            times[contender].append(seconds_per_call(works[device]))
    return times


def autoload_share(rounds: int) -> str:
    """What loading the backend adds to `import torch`, both timed in each new process."""
    source = (
        "from time import perf_counter as now; start = now(); import torch; between = now(); "
        "torch._import_device_backends(); assert torch.npu; "
        "print((now() - between) / (between - start))"
    )
    variables = os.environ | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    shares = [
        float(subprocess.check_output([sys.executable, "-c", source], env=variables))
        for _ in range(rounds)
    ]
    return f"{statistics.median(shares):.1%} ({min(shares):.1%} to {max(shares):.1%})"


def ratio(cpu: list[float], ours: list[float]) -> str:
    ratios = [theirs / mine for theirs, mine in zip(cpu, ours, strict=True)]
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="the cases with this in their name"
    )
    parser.add_argument(
        "--rounds", type=int, default=7, help="turns for each contender (default 7)"
    )
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    cases = [case for case in CASES if options.only.lower() in case.name.lower()]
    if not cases or min(options.rounds, options.threads) < 1:
        parser.error("--only has to match a case, and --rounds and --threads to be positive")
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)

    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    isa = cardless._C.settings().isa
    print(f"{cpu}, {isa}, {options.threads} threads, PyTorch {torch.__version__}\n")
    print("| Work | CPU | JIT | Precompiled |\n| --- | --- | --- | --- |")
    for case in cases:
        times = measure(case, options.rounds)
        ratios = " | ".join(ratio(times["cpu"], times[mode]) for mode in ("jit", "precompiled"))
        print(f"| {case.name} | {statistics.median(times['cpu']) * 1e3:.1f} ms | {ratios} |")
    print(f"\nAutoload adds {autoload_share(options.rounds)} to `import torch`.")


if __name__ == "__main__":
    main()
