"""What only triton-ascend has: the verdict of the vendor's compiler, and its launcher's limits."""

import importlib
import subprocess
import textwrap
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from support import run_cardless, run_python
from triton.backends.ascend.testing import do_bench_npu
from triton.compiler.errors import CompilationError, MLIRCompilationError
from triton_support import compiled, evaluate

import cardless

DOUBLING = """
    @triton.jit
    def kernel(x, size, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + i, tl.load(x + i, mask=i < size) * 2, mask=i < size)
"""


def compiler_findings():
    return sum(it.count for it in cardless.findings() if it.rule == "triton-compiler")


def test_a_tile_that_overflows_the_buffer_is_refused_also_from_the_cache(monkeypatch):
    x, before = torch.ones(100, device="npu"), compiler_findings()
    message = r"(?s)ub overflow, requires \d+ bits while 1572864 bits.*ascend_test.py"
    with pytest.raises(MLIRCompilationError, match=message):
        compiled(DOUBLING)[(1,)](x, 100, 65536)
    monkeypatch.setattr(subprocess, "run", None)  # The vendor's compiler cannot run again.
    with pytest.raises(MLIRCompilationError, match=message):
        compiled(DOUBLING)[(1,)](x, 100, 65536)
    assert compiler_findings() == before + 2


@pytest.mark.parametrize(("rules", "status"), [("report", 3), ("off", 0)])
def test_the_rules_setting_governs_the_verdict(tmp_path, rules, status):
    script = "import torch, triton, triton.language as tl\n" + textwrap.dedent(DOUBLING)
    script += "x = torch.ones(3, device='npu')\nkernel[(1,)](x, 3, 65536)\nprint(x.tolist())"
    (tmp_path / "script.py").write_text(script)
    result = run_cardless("run", tmp_path / "script.py", CARDLESS_RULES=rules)
    assert result.returncode == status, result.stderr
    assert "[2.0, 2.0, 2.0]" in result.stdout
    assert ("ub overflow" in result.stdout + result.stderr) == (rules == "report")


def test_autotuning_skips_a_refused_configuration_without_a_finding():
    assert triton.runtime.driver.active  # From here on, `autotune` is the vendor's own.
    configs = [triton.Config({"BLOCK": size}) for size in (131072, 128, 64)]
    kernel = triton.autotune(configs, key=["size"])(compiled(DOUBLING))
    x, before = torch.ones(100, device="npu"), compiler_findings()
    kernel[(1,)](x, 100)
    assert type(kernel).__name__ == "AutoTilingTuner"
    assert kernel.best_config.kwargs["BLOCK"] == 128
    assert x.tolist() == [2] * 100
    assert compiler_findings() == before


def test_a_compiler_that_the_host_kills_is_no_verdict(monkeypatch):
    def killed(command, **options):
        raise subprocess.CalledProcessError(-9, command, b"", b"")

    x = torch.ones(3, device="npu")
    compiled(DOUBLING)[(1,)](x, 3, 16)
    monkeypatch.setattr(subprocess, "run", killed)
    with pytest.warns(UserWarning, match="cannot tell whether the card would take"):
        compiled(DOUBLING)[(1,)](x, 3, 8)
    assert x.tolist() == [4] * 3


def test_the_front_end_refuses_what_the_chip_lacks():
    with pytest.raises(CompilationError, match=r"fp64|float64"):
        evaluate("tl.exp(a.to(tl.float64))", torch.ones(8), torch.ones(8))


@triton.jit
def count(total, is_atomic: tl.constexpr):
    if is_atomic:
        tl.atomic_add(total + tl.program_id(0) % 2, 1)
    else:
        tl.store(total + tl.program_id(0), 1)


def test_only_a_kernel_with_atomics_is_limited_to_65535_programs():
    total = torch.zeros(70_000, dtype=torch.int32, device="npu")
    count[(70_000,)](total, False)
    count[(65_535,)](total, True)
    assert total.sum().item() == 70_000 + 65_535
    with pytest.raises(RuntimeError, match="coreDim=65536 can't be greater than UINT16_MAX"):
        count[256, 256](total, True)


def test_the_driver_describes_the_chip():
    driver = triton.runtime.driver.active
    assert (driver.get_current_target().backend, driver.get_current_target().arch) == (
        "npu",
        torch.npu.get_device_name(),
    )
    properties = driver.utils.get_device_properties(0)
    assert (properties["num_aicore"], properties["num_vectorcore"]) == (20, 40)


@pytest.mark.parametrize("chip", ["Ascend910B3", "Ascend910_9382", "Ascend950DT_9582"])
def test_the_example(chip):
    result = run_python(Path(__file__).parents[2] / "examples/triton_add.py", CARDLESS_SOC=chip)
    assert result.returncode == 0, result.stderr
    for text in ("the right sum", "ub overflow", "to element 99999 of `out`"):
        assert text in result.stdout


@pytest.mark.parametrize("package", ["tbe", "asc_op_compile_base"])
def test_libraries_can_ask_cann_for_the_size_that_the_compiler_has(package):
    platform = importlib.import_module(f"{package}.common.platform")
    platform.set_current_compile_soc_info(torch.npu.get_device_name())
    assert platform.get_soc_spec("UB_SIZE") * 8 == 1572864
    with pytest.raises(NotImplementedError, match="'L9_SIZE'"):
        platform.get_soc_spec("L9_SIZE")


def test_the_vendors_benchmark_gives_times():
    x, calls = torch.ones(100, device="npu"), []
    times = do_bench_npu([lambda: calls.append(x + 1), x.sum], warmup=1, active=3)
    assert [0 < time < float("inf") for time in times] == [True, True]
    assert len(calls) == 5
    with pytest.raises(NotImplementedError, match="target_kernel_name"):
        do_bench_npu(x.sum, target_kernel_name="sum")
