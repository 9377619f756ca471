"""Describes the host, and holds the peers to the instructions that CARDLESS_ISA allows us."""

import os
import re
import sys
from pathlib import Path

import torch

import cardless

# Inductor takes its simdlen from the first. Its compiler would vectorise further but for the last.
CAP_VARIABLES = (
    "ATEN_CPU_CAPABILITY",
    "ONEDNN_MAX_CPU_ISA",
    "MKL_ENABLE_INSTRUCTIONS",
    "TORCHINDUCTOR_CPP_MARCH",
)
CAPS = {
    "baseline": ("default", "SSE41", "SSE4_2", "x86-64"),
    "avx2": ("avx2", "AVX2", "AVX2", "x86-64-v3"),
    "avx512": ("avx512", "AVX512_CORE_VNNI", "AVX512_E1", "x86-64-v4"),
    "avx512_bf16": ("avx512", "AVX512_CORE_BF16", "AVX512_E3", "x86-64-v4"),
}


def peer_caps() -> dict[str, str]:
    if not os.environ.get("CARDLESS_ISA"):
        return {}
    # The ISA in use, since ATen would obey a cap that is above what the CPU has.
    return dict(zip(CAP_VARIABLES, CAPS[cardless._C.settings().isa], strict=True))


def cap_peers() -> None:
    """Starts this program again if need be, as the libraries may read their caps on loading."""
    caps = peer_caps()
    if not caps.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | caps)


def cpu_info(field: str) -> str:
    return str(re.findall(rf"{field}\s*: (.*)", Path("/proc/cpuinfo").read_text())[0])


def description() -> str:
    isa, threads = cardless._C.settings().isa, torch.get_num_threads()
    lines = [f"{cpu_info('model name')}, {isa}, {threads} threads, PyTorch {torch.__version__}."]
    if caps := peer_caps():
        settings = " ".join(f"{name}={value}" for name, value in caps.items())
        lines.append(f"The peers are capped with `{settings}`.")
        lines.append("ONNX Runtime has no such setting, and uses all that the CPU has.")
        if cpu_info("vendor_id") != "GenuineIntel":
            lines.append("MKL heeds its cap on Intel's CPUs only, so it may not here.")
        if isa == "baseline":
            lines.append("oneDNN and MKL go no lower than SSE4.")
    return "\n".join(lines)
