"""Each rule has a program that breaks it, and a corrected twin that is silent."""

import inspect
import json
import multiprocessing
import re
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from support import run_python, run_script
from torch.nn.utils import rnn

import cardless
import torch_npu
from cardless._checks import rules
from cardless._checks.kinds import KINDS

HALF, BFLOAT, DOUBLE = torch.float16, torch.bfloat16, torch.float64
LAST = {"memory_format": torch.channels_last}
A2, OLD, EDGE, NEW = "Ascend910B3", "Ascend910A", "Ascend310P3", "Ascend950DT_9582"


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype).npu()


def with_jit(function, *arguments, **options):
    torch.npu.set_compile_mode(jit_compile=True)
    try:
        return function(*arguments, **options)
    finally:
        torch.npu.set_compile_mode(jit_compile=False)


def attend(mask, **options):
    x = ones(1, 2, 4, 8, dtype=HALF)
    return F.scaled_dot_product_attention(x, x, x, mask, **options)


def fusion_attention(masks=True, **options):
    x = ones(1, 2, 16, 8, dtype=HALF)
    mask = ones(2048, 2048, dtype=torch.bool).triu(1) if masks else None
    return torch_npu.npu_fusion_attention(x, x, x, 2, "BNSD", atten_mask=mask, **options)


def decode(**options):
    query, keys = ones(1, 2, 1, 16, dtype=HALF), ones(1, 2, 32, 16, dtype=HALF)
    return torch_npu.npu_fused_infer_attention_score(
        query, keys, keys, num_heads=2, input_layout="BNSD", **options
    )


def prompt(**options):
    x = ones(1, 2, 16, 16, dtype=HALF)
    return torch_npu.npu_prompt_flash_attention(
        x, x, x, num_heads=2, input_layout="BNSD", **options
    )


def rotate(rank=4, width=64, **options):
    x = ones(*[1] * (rank - 2), 2, width, dtype=HALF)
    return torch_npu.npu_rotary_mul(x, x, x, **options)


def rotate_heads(dtype):
    query, key, cos = (ones(1, 4, heads, 128, dtype=dtype) for heads in (96, 8, 1))
    return torch_npu.npu_apply_rotary_pos_emb(query, key, cos, cos)


def multiply_int8(weight):
    return torch_npu.npu_quant_matmul(ones(2, 4, dtype=torch.int8), weight, ones(4))


def adamw(**options):
    tensors = [[ones(2)] for _ in range(4)]
    numbers = {"lr": 0.1, "beta1": 0.9, "beta2": 0.9, "weight_decay": 0, "eps": 1e-8}
    torch._fused_adamw_(*tensors, [], [ones()], **numbers, amsgrad=False, maximize=False, **options)


def tiled(allowed=True, rows=4, dtype=torch.float32):
    torch.npu.config.allow_internal_format = allowed
    try:
        return torch_npu.npu_format_cast(ones(rows, 4, dtype=dtype), torch_npu.Format.FRACTAL_NZ)
    finally:
        torch.npu.config.allow_internal_format = False


def captured(function, *arguments):
    with torch.npu.graph(torch.npu.NPUGraph()):
        function(*arguments)


def group_gather(is_compatible=False):
    backend = dist.group.WORLD._get_backend(torch.device("npu"))
    torch.npu.use_compatible_impl(is_compatible)
    try:
        backend.gather([[ones(2)]], [ones(2)], dist.GatherOptions()).wait()
    finally:
        torch.npu.use_compatible_impl(False)


def unpack(**options):
    return rnn.pad_packed_sequence(rnn.PackedSequence(ones(3), torch.tensor([2, 1])), **options)


def scaled_mm():
    x = ones(16, 16, dtype=torch.float8_e4m3fn)
    return torch._scaled_mm(x, x.T, ones(), ones(), out_dtype=BFLOAT)


def _use_the_card(results):
    try:
        ones(1)
        results.put(None)
    except RuntimeError as error:
        results.put((str(error), cardless.findings()[-1].rule))


def in_child(method):
    context = multiprocessing.get_context(method)
    results = context.SimpleQueue()
    ones(1)
    child = context.Process(target=_use_the_card, args=(results,))
    child.start()
    child.join()
    assert child.exitcode == 0
    return results.get()


class Case(NamedTuple):
    rule: str
    phrase: str
    broken: object
    mended: object
    chip: str = A2


CASES = [
    Case(
        "float64-cast",
        "Device do not support double dtype now",
        lambda: ones(2).double(),
        lambda: ones(2).cpu().double().npu().to("npu", DOUBLE),
    ),
    Case(
        "dtype",
        r"aclnnIndex failed, error code is 161002\s+.*EZ1001.*DT_COMPLEX64(?s:.*)ERR00100",
        lambda: ones(3, dtype=torch.complex64)[ones(2, dtype=torch.int64)],
        lambda: torch.view_as_real(ones(3, dtype=torch.complex64))[ones(2, dtype=torch.int64)],
    ),
    Case(
        "dtype",
        "not implemented for DT_DOUBLE",
        lambda: ones(3, dtype=DOUBLE).repeat_interleave(2),
        lambda: ones(3).repeat_interleave(2),
    ),
    Case(
        "dtype",
        "should not be float64\n.*ERR01002",
        lambda: ones(3, dtype=DOUBLE).sort(stable=True),
        lambda: ones(3).sort(stable=True),
    ),
    Case(
        "dtype",
        "DT_DOUBLE",
        lambda: ones(3, dtype=DOUBLE).expm1(),
        lambda: ones(3, dtype=torch.complex64)[ones(2, dtype=torch.int64)],
        NEW,
    ),
    Case(
        "dtype",
        "aclnnMatmul(?s:.*)DT_INT64",
        lambda: ones(2, 2, dtype=torch.int64) @ ones(2, 2, dtype=torch.int64),
        lambda: ones(2, 2) @ ones(2, 2, dtype=HALF),
    ),
    Case(
        "documented-dtype",
        "aclnnMatmul(?s:.*)DT_DOUBLE",
        lambda: with_jit(torch.matmul, ones(2, 2, dtype=DOUBLE), ones(2, 2, dtype=DOUBLE)),
        lambda: (ones(2, 2, dtype=BFLOAT) @ ones(2, 2, dtype=BFLOAT) > 0).cumsum(0),
    ),
    Case(
        "bfloat16",
        "aclnnCast(?s:.*)DT_BFLOAT16",
        lambda: ones(2).bfloat16(),
        lambda: (ones(2).half(), ones(2, dtype=BFLOAT).cpu()),
        OLD,
    ),
    Case(
        "float8-cast",
        "561103",
        lambda: ones(2).to(torch.float8_e4m3fn),
        lambda: torch.ones(2).to(torch.float8_e4m3fn).npu(),
    ),
    Case(
        "rank",
        "aclnnInplaceCopy(?s:.*)cannot be larger than 8 dimensions",
        lambda: ones(512).view([2] * 9).transpose(2, 5).reshape(-1),
        lambda: ones(512).view([2] * 9).contiguous().view([2] * 7 + [4]).transpose(2, 5).flatten(),
    ),
    Case(
        "channels-last",
        "creating a npu tensor\n.*ERR01007 OPS feature not supported",
        lambda: torch.empty(1, 2, 3, 4, device="npu", **LAST),
        lambda: torch.empty(1, 2, 3, 4, **LAST).npu().contiguous(**LAST).to(**LAST).clone(),
    ),
    Case(
        "channels-last",
        "Only contiguous_format or preserve_format",
        lambda: torch.nn.Conv2d(2, 2, 3).npu().to(**LAST),
        lambda: torch.nn.Conv2d(2, 2, 3).to(**LAST).npu()(ones(1, 2, 3, 3)).sum().backward(),
    ),
    Case(
        "channels-last",
        "NPU contiguous operator only",
        lambda: ones(1, 2, 3, 4).contiguous(**LAST),
        lambda: ones(1, 2, 3, 4).mT.contiguous(),
    ),
    Case(
        "channels-last-ignored",
        "ignores channels_last",
        lambda: ones(1, 2, 3, 4).clone(**LAST),
        lambda: ones(1, 2, 3, 4).clone(),
    ),
    Case(
        "complex-under-jit",
        "do not support Complex dtype",
        lambda: with_jit(torch.zeros, 2, dtype=torch.complex64, device="npu"),
        lambda: torch.zeros(2, dtype=torch.complex64, device="npu"),
    ),
    Case(
        "cpu-fallback",
        "CAUTION: The operator 'aten::lgamma.out' .* will fall back to run on the CPU",
        lambda: ones(2).lgamma(),
        lambda: (ones(2).square().cumprod(0), F.gelu(ones(2)), ones(2, 2).diag(), str(ones(2))),
    ),
    Case(
        "attention-mask-dtype",
        "Expected attn_mask dtype to be bool or to match query dtype",
        lambda: attend(ones(4, 4)),
        lambda: (attend(ones(4, 4, dtype=HALF)), attend(ones(4, 4, dtype=torch.bool))),
    ),
    Case(
        "attention-mask-and-causal",
        "should be none when is_causal",
        lambda: attend(ones(4, 4, dtype=torch.bool), is_causal=True),
        lambda: attend(None, is_causal=True),
    ),
    Case(
        "attention-fused-kernel",
        "kD >= vD",
        lambda: F.scaled_dot_product_attention(
            *[ones(1, 2, 4, width, dtype=HALF) for width in (8, 8, 16)]
        ),
        lambda: attend(None),
    ),
    Case(
        "layer-norm-weights",
        "found weightOptional DT_BFLOAT16 and input DT_FLOAT",
        lambda: F.layer_norm(ones(2, 4), [4], ones(4, dtype=BFLOAT)),
        lambda: F.layer_norm(ones(2, 4, dtype=BFLOAT), [4], ones(4)),
    ),
    Case(
        "group-norm-weights",
        "aclnnGroupNorm",
        lambda: F.group_norm(ones(2, 4, 2, dtype=HALF), 2, ones(4)),
        lambda: F.group_norm(ones(2, 4, 2), 2, ones(4)),
    ),
    Case(
        "pooling-dilation",
        "dilation only support 1",
        lambda: F.max_pool2d(ones(1, 1, 5, 5), 2, dilation=2),
        lambda: F.max_pool2d(ones(1, 1, 5, 5), 2),
    ),
    Case("ignored-argument", "`grad_scale`", lambda: adamw(grad_scale=ones()), adamw),
    Case(
        "ignored-argument",
        "gives `seed`. The card ignores `seed`, `offset`",
        lambda: fusion_attention(False, seed=7),
        lambda: fusion_attention(False),
    ),
    Case(
        "operator-not-on-950",
        "npu_silu do not have aclnn implementation",
        lambda: torch_npu.npu_silu(ones(2)),
        lambda: F.silu(ones(2)),
        NEW,
    ),
    Case("operator-withdrawn", "flash_attention is no longer supported on", prompt, decode, NEW),
    Case(
        "operator-not-on-chip",
        "npu_fusion_attention",
        lambda: fusion_attention(False),
        prompt,
        EDGE,
    ),
    Case("option-not-on-chip", "`pre_tokens`", lambda: prompt(pre_tokens=4), prompt, EDGE),
    Case(
        "operator-limit",
        "`self` has the shape .* but needs 3 to 4 dimensions",
        lambda: rotate(5),
        lambda: rotate(3),
    ),
    Case(
        "rotary-mode",
        "in aclop only support rotary_mode with half",
        lambda: with_jit(rotate, rotary_mode="interleave"),
        lambda: rotate(rotary_mode="interleave"),
    ),
    Case("rotary-width", "below 896", lambda: rotate(width=896), lambda: rotate(width=768)),
    Case("rotary-rank", r"\[x\] shoule equal to four", lambda: rotate(3), rotate, OLD),
    Case(
        "rotary-matrix-ignored",
        "ignores `rotate`",
        lambda: with_jit(rotate, rotate=ones(64, 64, dtype=HALF)),
        lambda: rotate(rotate=ones(64, 64, dtype=HALF)),
    ),
    Case(
        "rms-norm-weights",
        "aclnnRmsNorm(?s:.*)found gamma DT_FLOAT16 and self DT_FLOAT.\n.*ERR00100",
        lambda: torch_npu.npu_rms_norm(ones(2, 16), ones(16, dtype=HALF)),
        lambda: torch_npu.npu_rms_norm(ones(2, 16, dtype=HALF), ones(16)),
    ),
    Case(
        "attention-window-ignored",
        "sparse_mode 3 has no window",
        lambda: fusion_attention(sparse_mode=3, pre_tockens=4),
        lambda: fusion_attention(sparse_mode=4, pre_tockens=4, next_tockens=0),
    ),
    Case(
        "attention-window-ignored",
        "With no `atten_mask`",
        lambda: fusion_attention(masks=False, next_tockens=0),
        lambda: fusion_attention(sparse_mode=3, pre_tockens=65536, next_tockens=0),
    ),
    Case("attention-window-ignored", "With one query", lambda: decode(pre_tokens=4), decode),
    Case(
        "hccl-dtype",
        "HCCL allreduce: Unsupported data type at::kDouble\n.*ERR02007",
        lambda: dist.all_reduce(ones(2, dtype=DOUBLE)),
        lambda: dist.broadcast(ones(2, dtype=DOUBLE), 0),
    ),
    Case(
        "hccl-reduction",
        "Cannot use ReduceOp.BOR with HCCL",
        lambda: dist.all_reduce(ones(2, dtype=torch.int32), dist.ReduceOp.BOR),
        lambda: dist.all_reduce(ones(2, dtype=torch.bool), dist.ReduceOp.MAX),
    ),
    Case(
        "hccl-contiguous",
        "Tensors must be contiguous",
        lambda: dist.all_reduce(ones(2, 3).T),
        lambda: dist.all_reduce(ones(2, 3).T.contiguous()),
    ),
    Case(
        "hccl-internal-format",
        "storage_offset must be 0",
        lambda: dist.all_reduce(tiled()[1:]),
        lambda: dist.all_reduce(tiled()[1:].clone()),
    ),
    Case(
        "format-rank",
        "Cannot create tensor with NZ format while dim < 2",
        lambda: torch_npu.npu_format_cast(ones(16), 29),
        lambda: torch_npu.npu_format_cast(ones(16, 16), 29),
    ),
    Case("packed-sequence", "", lambda: rnn.pack_sequence([ones(2)]), lambda: ones(2)),
    Case("packed-padding", "`total_length` is more", lambda: unpack(total_length=3), unpack),
    Case("packed-padding", "`padding_value` is -1", lambda: unpack(padding_value=-1.0), unpack),
    Case("argsort-integers", "", lambda: ones(3).int().argsort(), lambda: ones(3).argsort()),
    Case("internal-format", "Cannot create tensor with intern", lambda: tiled(False), tiled, EDGE),
    Case(
        "format-refused",
        "Current operator _foreach_norm do not support internal format(?s:.*)`self` has the format",
        lambda: torch._foreach_norm([ones(2), tiled()]),
        lambda: (torch._foreach_norm([torch_npu.npu_format_cast(tiled(), 2)]), tiled().norm()),
    ),
    Case(
        "format-refused",
        "only support aclnn operator, and current operator add do not support internal format",
        lambda: tiled(False) + 1,
        lambda: (
            ones(4, 4, dtype=HALF).mm(tiled(False, dtype=HALF)),
            tiled(False).cpu(),
            str(tiled(False)),
        ),
        NEW,
    ),
    Case(
        "operator-limit",
        "n = 1 or k = 1 when format is FRACTAL_NZ(?s:.*)`other` has the shape",
        lambda: ones(2, 4, dtype=HALF) @ tiled(rows=1, dtype=HALF).T,
        lambda: ones(2, 4, dtype=HALF) @ tiled(dtype=HALF).T,
    ),
    Case(
        "operator-limit",
        "104 heads together, but at most 95 fit",
        lambda: rotate_heads(BFLOAT),
        lambda: rotate_heads(HALF),
    ),
    Case(
        "operator-limit",
        "`x2` in FRACTAL_NZ has to be transposed",
        lambda: multiply_int8(tiled(dtype=torch.int8)),
        lambda: multiply_int8(tiled(dtype=torch.int8).T),
        EDGE,
    ),
    Case(
        "dtype",
        "aclnnSwiglu(?s:.*)`self` is float64",
        lambda: torch_npu.npu_swiglu(ones(2, 4, dtype=DOUBLE)),
        lambda: (torch_npu.npu_dtype_cast(ones(2, dtype=DOUBLE), HALF), ones(2).int().ceil()),
    ),
    Case(
        "window-dtype",
        "Without `dtype`",
        lambda: torch.hann_window(4, device="npu"),
        lambda: torch.hann_window(4, device="npu", dtype=torch.float32),
    ),
    Case(
        "format-not-on-950",
        "`acl_format` is NC1HWC0",
        lambda: torch_npu.npu_format_cast(ones(1, 2, 3, 4), 3),
        lambda: torch_npu.npu_format_cast(ones(1, 2, 3, 4), 29),
        NEW,
    ),
    Case(
        "aclop-in-capture",
        "Cannot run aclop operators during NPU graph capture. Current working aclop is Neg",
        lambda: with_jit(captured, torch.neg, ones(2)),
        lambda: captured(torch.neg, ones(2)),
    ),
    Case(
        "pooling-mask",
        "`indices` is a mask",
        lambda: F.max_pool1d(ones(1, 1, 4), 2, return_indices=True),
        lambda: F.max_pool1d(ones(1, 1, 4).requires_grad_(), 2).sum().backward(),
    ),
    Case(
        "operator-needs-950",
        "_scaled_mm is supported only on the Ascend950",
        scaled_mm,
        lambda: ones(16, 16) @ ones(16, 16),
    ),
    Case(
        "hccl-gather",
        "ProcessGroupHCCL does not support gather\n.*ERR02007",
        group_gather,
        lambda: group_gather(is_compatible=True),
    ),
]
RULES = {rule.name: rule for rule in rules.catalogue()}


def observe(program):
    """Runs `program`, and returns its error, its warnings and the findings that it added."""
    before = {finding.message: finding.count for finding in cardless.findings()}
    raised = ""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            program()
            torch.npu.synchronize()
        except RuntimeError as error:
            raised = str(error)
    found = [f for f in cardless.findings() if f.count != before.get(f.message)]
    return {
        "raised": raised,
        "warned": "\n".join(str(warning.message) for warning in caught),
        "found": [[finding.rule, Path(finding.file).name] for finding in found],
    }


def observe_all(chip):
    with tempfile.TemporaryDirectory() as folder:
        dist.init_process_group("hccl", f"file://{folder}/store", rank=0, world_size=1)
        cases = {i: case for i, case in enumerate(CASES) if case.chip == chip}
        seen = {i: [observe(case.broken), observe(case.mended)] for i, case in cases.items()}
        dist.destroy_process_group()
    print(json.dumps(seen))


@pytest.fixture(scope="module", params=["enforce", "report"])
def observed(request):
    """Runs the cases in one process for each chip, since a process cannot change its chip."""
    seen = {}
    for chip in (A2, OLD, EDGE, NEW):
        source = f"import rules_test; rules_test.observe_all({chip!r})"
        paths = f"{Path(__file__).parent}:{Path(inspect.getfile(run_python)).parent}"
        options = {"CARDLESS_SOC": chip, "CARDLESS_RULES": request.param, "PYTHONPATH": paths}
        seen |= json.loads(run_script(source, **options))
    return request.param, seen


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case.rule for case in CASES])
def test_a_rule_finds_its_program_and_spares_the_twin(observed, number):
    case, (setting, seen) = CASES[number], observed
    broken, mended = seen[str(number)]
    assert mended == {"raised": "", "warned": "", "found": []}
    assert {tuple(finding) for finding in broken["found"]} == {(case.rule, "rules_test.py")}
    rule = RULES[case.rule]
    if rule.severity != "error":
        assert re.search(case.phrase, broken["warned"])
    if rule.severity == "error" and (setting == "enforce" or rule.is_fatal):
        assert re.search(case.phrase, broken["raised"])
        assert re.search(r"\n  at .*rules_test.py:\d+: .*\n  Fix: ", broken["raised"])
    elif "Explicit attn_mask should not" in broken["raised"]:
        assert torch.__version__ >= (2, 14), "only a later PyTorch refuses this on any device"
    else:
        assert broken["raised"] == ""


def test_no_rule_lacks_a_test():
    below = {"fork", "cpu-fallback-disabled"}
    elsewhere = {"cpu-fallback-dtype", "gather-group-dst", "no-kernel"}  # In differences_test.py.
    elsewhere |= {"int4pack-first-matrix"}  # In quantized_rules_test.py.
    elsewhere |= {name for name, rule in RULES.items() if getattr(rule, "effect", "") == "silent"}
    in_kernels_folder = {
        "triton-compiler",
        "triton-grid",
        "triton-host-tensor",
    }  # They need Triton.
    kinds = {kind.name for kind in KINDS.values()}
    assert {case.rule for case in CASES} | below | elsewhere | in_kernels_folder | kinds == set(
        RULES
    )


def test_a_forked_child_is_told_to_spawn():
    message, rule = in_child("fork")
    assert message.startswith("Cannot re-initialize NPU in forked subprocess")
    assert rule == "fork"
    assert in_child("spawn") is None


def test_the_vendors_switch_makes_a_fallback_an_error():
    source = "import torch; x = torch.ones(2).npu(); print(x.exp().numel()); x.lgamma()"
    result = run_python("-c", source, TORCH_NPU_FALLBACK_CPU_DISABLE="1", CARDLESS_RULES="")
    assert result.stdout == "2\n"
    assert "RuntimeError: The operator 'aten::lgamma.out'" in result.stderr
    assert "[cpu-fallback-disabled]" in result.stderr


def test_with_the_rules_off_a_refused_format_does_not_warn():
    source = """
        import torch, torch_npu, warnings
        torch.npu.config.allow_internal_format = False
        warnings.simplefilter("error")
        print(torch_npu.get_npu_format(torch_npu.npu_format_cast(torch.ones(4, 4).npu(), 29)))
    """
    assert run_script(source, CARDLESS_RULES="off", CARDLESS_SOC=EDGE) == "ND"


@pytest.mark.parametrize(("setting", "dtype"), [("", "float32"), ("off", "float64")])
def test_the_card_substitutes_and_warns_once(setting, dtype):
    source = """
        import torch, warnings, cardless
        x = torch.ones(1, 2, 3, 4).npu()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(3):
                x.double()
            y = x.to(torch.float64)
        like = torch.empty_like(x, memory_format=torch.channels_last)
        print(y.dtype, len(caught), like.is_contiguous(), [f.count for f in cardless.findings()])
    """
    rest = "0 False []" if setting else "1 True [3, 1, 1]"
    assert run_script(source, CARDLESS_RULES=setting) == f"torch.{dtype} {rest}"


def test_the_vendors_scaler_makes_no_float64_cast():
    weight = torch.nn.Parameter(ones(2))
    scaler = torch.npu.amp.GradScaler()
    scaler.scale(weight.sum()).backward()
    assert observe(lambda: scaler.step(torch.optim.SGD([weight], 1)))["found"] == []
    assert weight.tolist() == [0, 0]
