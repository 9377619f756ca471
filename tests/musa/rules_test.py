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


def attend(x, mask=None):
    return F.scaled_dot_product_attention(x, x, x, mask)


def scaled_embedding_gradient():
    table = ones(2, 2).requires_grad_()
    F.embedding(ones(1).long(), table, scale_grad_by_freq=True).sum().backward()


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
    ("attention-kernel", lambda: flash_only(torch.float32, 8), "takes no float32 `query`"),
    ("attention-kernel", lambda: flash_only(torch.float16, 256), "heads of 256"),
    ("attention-rank", lambda: attend(ones(2, 8)), "3.no batch. or 4"),
    ("attention-mask", lambda: attend(ones(2, 1, 3, 8), ones(1, 3)), r"\[L, S\] or \[N, S\]"),
    ("dtype", lambda: ones(2, dtype=torch.uint8).abs(), "Now muDNN only support"),
    ("dtype", lambda: ones(2, dtype=torch.float64).clamp(0, 1), "ClampScalar .* Double"),
    ("dtype", lambda: torch.arange(3, dtype=torch.float64, device="musa"), "data type Double"),
    ("dtype", lambda: ones(2, dtype=torch.cfloat)[ones(1).long()], "'ComplexFloat'"),
    ("dtype", lambda: ones(2, dtype=torch.bool).unique(), "'Bool'"),
    ("dtype", lambda: F.dropout(ones(2, dtype=torch.float64)), "NativeDropout only"),
    ("mixed-dtypes", lambda: F.layer_norm(ones(2).half(), [2], ones(2), ones(2)), "output/weight"),
    ("mixed-dtypes", lambda: ones(2).addcdiv(ones(2).half(), ones(2)), "`tensor1` is float16"),
    ("renorm-order", lambda: ones(2, 2).renorm(0, 0, 1), "non-positive-norm"),
    ("embedding-frequency", scaled_embedding_gradient, "frequency of the words"),
    ("rank", lambda: ones(*[1] * 8).tril(), "at most 7 dimensions"),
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
    assert sorted(torch.randperm(3, dtype=torch.float16, device="musa").tolist()) == [0, 1, 2]
    assert cardless.findings() == before


@pytest.mark.parametrize("context", [torch.enable_grad, torch.inference_mode])
def test_a_cached_verdict_does_not_hide_the_attention_switches(context):
    x = ones(1, 1, 2, 8, dtype=torch.float16)
    with context():
        attend(x)
        refusal = pytest.raises(RuntimeError, match="Flash attention is switched off")
        with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION), refusal:
            attend(x)


def test_flash_attention_takes_no_learned_mask():
    x, mask = ones(1, 1, 2, 8, dtype=torch.float16), ones(2, 2, dtype=torch.float16)
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        attend(x, mask)
        with pytest.raises(RuntimeError, match="gives `attn_mask` no gradient"):
            attend(x, mask.requires_grad_())


def test_attention_takes_grouped_heads_and_a_mask_for_each_sample():
    query, key = torch.randn(2, 4, 3, 8, requires_grad=True), torch.randn(2, 2, 5, 8)
    mask, repeated = torch.randn(2, 5), key.repeat_interleave(2, 1)
    expected = F.scaled_dot_product_attention(query, repeated, repeated, mask[:, None, None])
    actual = F.scaled_dot_product_attention(query.musa(), key.musa(), key.musa(), mask.musa())
    torch.testing.assert_close(actual.cpu(), expected)
    gradients = (torch.autograd.grad(y.square().sum(), query) for y in (actual, expected))
    torch.testing.assert_close(*gradients)


def test_the_card_accepts_more_than_the_cpu():
    x, mask = torch.arange(3.0).musa(), torch.tensor([1, 0, 1], dtype=torch.uint8).musa()
    assert x.masked_select(mask).tolist() == [0, 2]
    assert x.masked_scatter(mask, x + 5).tolist() == [5, 1, 6]
    assert x.scatter_add(0, mask.int(), x).tolist() == [1, 3, 2]
    assert x.long().clamp_(0.5, 1.5).tolist() == [0, 1, 1]
    assert x.long().clamp(max=1.5).dtype == torch.int64


def test_the_loss_of_images_takes_halves():
    scores, target = torch.randn(2, 3, 2, 2).half(), torch.randint(3, (2, 2, 2))
    actual = F.nll_loss(scores.musa(), target.musa(), reduction="none")
    assert actual.cpu().equal(-scores.gather(1, target[:, None])[:, 0])


def test_rms_norm_has_the_epsilon_of_float64():
    assert F.rms_norm(ones(2) * 1e-4, [2]).tolist() == pytest.approx([1, 1])


def test_a_bag_warns_of_its_ignored_weights():
    table, rows = ones(2, 2).requires_grad_(), ones(1, 2).long()
    with pytest.warns(UserWarning, match="ignores `per_sample_weights`"):
        F.embedding_bag(rows, table, mode="sum", per_sample_weights=ones(1, 2))


def test_torchvision_runs_on_the_card():
    torchvision = pytest.importorskip("torchvision")
    before = cardless.findings()
    boxes = torch.tensor([[0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 8, 8.0]]).musa()
    assert torchvision.ops.nms(boxes, -torch.arange(3.0).musa(), 0.5).tolist() == [0, 2]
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
