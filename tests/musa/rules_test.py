"""Where a Moore Threads card refuses, and where it goes on although an Ascend would not."""

import json
import multiprocessing

import pytest
import torch
import torch.nn.functional as F
from support import has_torch, needs_torch, run_cardless, run_python, run_script
from torch.nn.attention import SDPBackend, sdpa_kernel

import cardless
from cardless._checks import rules


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype, device="musa")


def fused_step():
    weight = ones(2).requires_grad_()
    weight.grad = ones(2)
    torch.optim.AdamW([weight], fused=True).step()


def flash_only(dtype, width):
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return F.scaled_dot_product_attention(*[ones(1, 1, 2, width, dtype=dtype)] * 3)


def scaled_mm():
    factor = torch.ones(16, 16).to(torch.float8_e4m3fn).musa()
    return torch._scaled_mm(factor, factor.t(), ones(), ones(), out_dtype=torch.float32)


def double_convolution():
    return F.conv1d(ones(1, 1, 3, dtype=torch.float64), ones(1, 1, 2, dtype=torch.float64))


HAS_SCALED_MM = needs_torch("2.8", "The CPU's _scaled_mm")
BREACHES = [
    ("missing-operator", lambda: ones(3).logcumsumexp(0), "Could not run 'aten::_logcumsumexp'"),
    ("fused-adam", fused_step, "try torch_musa.optim.FusedAdamW instead"),
    pytest.param("fp8-matmul", scaled_mm, "compute capability >= 3.1", marks=HAS_SCALED_MM),
    ("fft-out", lambda: torch.fft.rfft(ones(4), out=ones(3, dtype=torch.cfloat)), "complex"),
    ("dtype", double_convolution, "Convolution only support Float32 .* it is Double"),
    ("dtype", lambda: F.rms_norm(ones(2, dtype=torch.float64), [2]), "RMSNorm only supports"),
    ("rank", lambda: ones(*[1] * 9).relu(), "dim <= 8, but it is 9"),
    ("attention-kernel", lambda: flash_only(torch.float32, 8), "takes no torch.float32"),
    ("attention-kernel", lambda: flash_only(torch.float16, 256), "heads of 256"),
]


@pytest.mark.parametrize(("rule", "call", "phrase"), BREACHES)
def test_a_breach_raises_in_the_vendors_words(rule, call, phrase, mode):
    kind = NotImplementedError if rule == "missing-operator" else RuntimeError
    with pytest.raises(kind, match=phrase) as caught:
        call()
    assert f"cardless error [{rule}]" in str(caught.value)
    assert "[ERROR]" not in str(caught.value)
    with rules.lifted():
        call()


def test_float64_and_channels_last_work(mode):
    before = cardless.findings()
    x = torch.randn(5, 5, dtype=torch.float64)
    assert x.float().musa().double().dtype == torch.float64
    torch.testing.assert_close((x.musa() @ x.musa()).cpu(), x @ x, rtol=1e-13, atol=1e-13)
    weight = ones(3, 3, 1, 1).to(memory_format=torch.channels_last)
    assert F.conv2d(ones(2, 3, 4, 4), weight).is_contiguous(memory_format=torch.channels_last)
    assert ones(*[2] * 9).permute(8, *range(8)).contiguous().dim() == 9
    assert flash_only(torch.float16, 160).shape == (1, 1, 2, 160)
    assert cardless.findings() == before


def test_attention_that_the_card_would_not_fuse_is_noted(recwarn):
    F.scaled_dot_product_attention(*[ones(1, 1, 2, 8)] * 3)
    assert (cardless.findings()[-1].rule, len(recwarn)) == ("attention-math", 0)


def test_the_double_cast_computes_in_float32():
    source = """
        import torch
        x = torch.full((1, 1, 2), 1 + 2**-40, dtype=torch.float64).musa().requires_grad_()
        y = torch.nn.functional.conv1d(x, x.detach())
        y.backward()
        print(y.dtype, y.item() == 2, x.grad.dtype, x.clone()[0, 0, 0].item() > 1)
    """
    printed = run_script(source, TORCH_USE_MUSA_DOUBLE_CAST="ON")
    assert printed == "torch.float64 True torch.float64 True"


@pytest.mark.parametrize(
    ("statement", "rule"),
    [
        ("x = torch.ones(2, 2).musa().bfloat16(); x @ x", "bfloat16"),
        (
            "d = torch.distributed; d.ProcessGroupMCCL(d.HashStore(), 0, 1)",
            "mccl-absent",
        ),
    ],
)
def test_the_s80_lacks_more(statement, rule):
    assert run_python("-c", f"import torch; {statement}").returncode == 0
    error = run_python("-c", f"import torch; {statement}", CARDLESS_SOC="MTT S80").stderr
    assert f"cardless error [{rule}]" in error


@pytest.mark.skipif(has_torch("2.8"), reason="Only an older PyTorch lacks it")
def test_fp8_matmul_names_the_release_that_it_needs():
    with pytest.raises(NotImplementedError, match=r"_scaled_mm .* needs PyTorch 2\.8 or later"):
        scaled_mm()


@HAS_SCALED_MM
def test_the_s5000_multiplies_fp8():
    source = """
        import torch
        x, one = torch.ones(16, 16).to(torch.float8_e4m3fn).musa(), torch.ones(()).musa()
        print(torch._scaled_mm(x, x.t(), one, one, out_dtype=torch.float32).mean().item())
    """
    assert run_script(source, CARDLESS_SOC="MTT S5000") == "16.0"


def _use_the_card(errors):
    try:
        ones(1)
    except RuntimeError as error:
        errors.put(str(error))


def test_a_forked_child_is_told_to_spawn():
    ones(1)
    context = multiprocessing.get_context("fork")
    errors = context.Queue()
    context.Process(target=_use_the_card, args=(errors,)).start()
    assert errors.get(timeout=60).startswith("Cannot re-initialize MUSA in forked subprocess")


FAULTY = """
import torch
def test_it():
    x = torch.zeros(4, device="musa")
    with torch.musa.stream(torch.musa.Stream()):
        x.add_(1)
    x.logcumsumexp(0)
"""


def test_cardless_run_reports_rules_and_races(tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY + "test_it()")
    options = "--chip", "MTT S5000", "--json", "found.json"
    assert run_cardless("run", *options, "faulty.py", cwd=tmp_path).returncode == 3
    found = json.loads((tmp_path / "found.json").read_text())["findings"]
    assert {finding["rule"] for finding in found} == {"stream-race", "missing-operator"}


def test_the_pytest_plugin_knows_the_chips(tmp_path):
    marked = """
import pytest
@pytest.mark.cardless_chip("S80", "910B")
def test_elsewhere(): assert False
@pytest.mark.cardless_chip("MTT S4000")
@pytest.mark.cardless_modes
def test_here(): assert torch.ones(2).musa().sum() == 2
"""
    (tmp_path / "faulty_test.py").write_text(FAULTY + marked)
    printed = run_python("-m", "pytest", "--cardless", cwd=tmp_path).stdout
    assert "1 failed, 2 passed, 1 skipped" in printed
    assert "stream-race" in printed
