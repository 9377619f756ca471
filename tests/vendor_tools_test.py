"""FlopsCounter, affinity, the snapshot at out-of-memory, and npu-smi."""

import contextlib
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from support import run_python, run_script, sample
from torch.nn import functional

import cardless
import torch_npu
from torch_npu.utils import FlopsCounter, reset_thread_affinity, set_thread_affinity

CORES = sorted(os.sched_getaffinity(0))


def test_flops_with_a_pause_and_a_backward_pass():
    x, weight = sample(3, 4).npu().requires_grad_(), sample(5, 4).npu().requires_grad_()
    counter, product = FlopsCounter(), 2 * 3 * 4 * 5
    counter.start()
    y = functional.linear(x, weight).relu()
    sample(3, 3) @ sample(3, 3)
    counter.pause()
    functional.linear(x, weight)
    counter.resume()
    y.sum().backward()
    counted = counter.get_flops()
    counter.stop()
    assert counted == [3 * product, 4 * product]
    assert counter.get_flops() == [0, 0]


@pytest.mark.parametrize("context", [contextlib.nullcontext, torch.inference_mode])
@pytest.mark.parametrize(
    ("function", "flops"),
    [
        (lambda x: functional.conv2d(x, x), 2 * 2 * 2 * (3 * 5 * 16)),
        (lambda x: functional.scaled_dot_product_attention(x, x, x), 4 * 6 * 25 * 16),
        (lambda x: torch_npu.npu_fusion_attention(x, x, x, 5, "BSND"), 4 * 10 * 9 * 16),
        (
            lambda x: torch_npu.npu_fusion_attention(
                *[x[0]] * 3, 5, "TND", actual_seq_qlen=[1, 3], actual_seq_kvlen=[1, 3]
            ),
            4 * 5 * (1 + 4) * 16,
        ),
    ],
)
def test_flops_of_convolution_and_attention(function, flops, context):
    with context(), FlopsCounter() as counter:
        function(sample(2, 3, 5, 16).npu())
        assert counter.get_flops() == [flops, flops]


def test_a_thread_is_bound_and_released():
    def cores():
        set_thread_affinity([[CORES[-1], CORES[-1]]])
        bound = os.sched_getaffinity(0)
        reset_thread_affinity()
        return bound, os.sched_getaffinity(0)

    with ThreadPoolExecutor() as pool:
        assert pool.submit(cores).result() == ({CORES[-1]}, set(CORES))


@pytest.mark.parametrize("cores", [[], [1, 2, 3], [-1, 5], [3, 2], [[0, 1], 2], [10**6, 10**9]])
def test_a_bad_range_of_cores(cores):
    with pytest.raises(ValueError, match="Invalid core range"):
        set_thread_affinity(cores)


def test_the_process_follows_its_device():
    script = """
        import os, warnings, torch
        with warnings.catch_warnings(record=True) as caught:
            torch.ones(1, device="npu")
        print(os.sched_getaffinity(0), "'fast' in CPU_AFFINITY_CONF" in str(caught[0].message))
        torch.npu.set_device(1)
        (torch.ones(1, device="npu") + 1).item()
        threads = map(int, os.listdir("/proc/self/task"))
        print({core for thread in threads for core in os.sched_getaffinity(thread)})
    """
    first, last = CORES[0], CORES[-1]
    output = run_script(
        script, CPU_AFFINITY_CONF=f"1,npu0:{last},npu1:{first}-{first},force:1,fast"
    )
    assert output.splitlines() == [f"{{{last}}} True", f"{{{first}}}"]


@pytest.mark.parametrize("level", ["1", "2"])
def test_a_snapshot_at_out_of_memory(level, tmp_path):
    script = """
        import torch
        held = torch.empty(1 << 20, dtype=torch.uint8, device="npu")
        try:
            torch.empty(1 << 30, dtype=torch.uint8, device="npu")
        except torch.OutOfMemoryError:
            print("raised")
    """
    variables = {"OOM_SNAPSHOT_ENABLE": level, "OOM_SNAPSHOT_PATH": str(tmp_path)}
    assert run_script(script, CARDLESS_MEMORY="64MiB", **variables) == "raised"
    table, dump = sorted(tmp_path.glob("oom_snapshot_*"))
    snapshot = pickle.loads(dump.read_bytes())
    held = snapshot["segments"][0]["blocks"][0]
    assert (held["requested_size"], held["frames"][0]["line"]) == (1 << 20, 3)
    assert bool(snapshot["device_traces"][0]) == (level == "1")
    assert table.read_text().splitlines()[1].startswith("NPU:0,")


def npu_smi(*arguments, **variables):
    return run_python("-m", "cardless._cli.npu_smi", *arguments, **{"PATH": ""} | variables)


def test_npu_smi_lists_the_cards():
    result = npu_smi("info", CARDLESS_DEVICES="3", CARDLESS_SOC="Ascend910B4")
    assert (result.returncode, result.stderr) == (0, "")
    assert "simulated" in result.stdout
    assert result.stdout.count("910B4") == result.stdout.count("/ 32768") == 3


@pytest.mark.parametrize(
    ("command", "variables", "code", "words"),
    [
        ("info", {"CARDLESS_VENDOR": "musa"}, 127, "command not found"),
        ("info", {"CARDLESS_VENDOR": "none"}, 127, "command not found"),
        ("info", {"CARDLESS_DEVICES": "0"}, 1, "no device"),
        ("reset", {}, 1, "takes only"),
    ],
)
def test_npu_smi_fails(command, variables, code, words):
    result = npu_smi(command, **variables)
    assert (result.returncode, result.stdout) == (code, "")
    assert words in result.stderr


def test_npu_smi_defers_to_a_real_one(tmp_path):
    real = tmp_path / "npu-smi"
    real.write_text('#!/bin/sh\necho "real $*"\nexit 3\n')
    real.chmod(0o755)
    ours = Path(cardless.__file__).parents[4] / "bin"
    assert shutil.which("npu-smi", path=ours)
    result = npu_smi("info", "-t", PATH=f"{ours}:{tmp_path}")
    assert (result.returncode, result.stdout) == (3, "real info -t\n")
