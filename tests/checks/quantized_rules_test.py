"""Each chip's limits and own results for the quantization, matmul and routing operators."""

import functools
import os
import sys

import pytest
import torch
import torch.nn.functional as F
from support import run_script

import cardless
import torch_npu

F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32
I8, I32, I64 = torch.int8, torch.int32, torch.int64
SOCS = {
    "910A": "Ascend910A",
    "310P": "Ascend310P3",
    "A2": "Ascend910B3",
    "950": "Ascend950DT_9582",
}


def ones(*shape, dtype=F16):
    return torch.ones(shape, dtype=dtype).npu()


def nz(tensor):
    return torch_npu.npu_format_cast(tensor, 29)


def grouped(x, weight, **options):
    defaults = {"group_list": torch.tensor([16, 32]).npu(), "split_item": 2, "group_type": 0}
    return torch_npu.npu_grouped_matmul([x], [weight], **defaults | options)


def grouped_int8(weight, scale, **options):
    return grouped(ones(32, 32, dtype=I8), weight, scale=[scale], **options)


def swiglu_experts(weight):
    arguments = ones(2, 64, dtype=F32), ones(4, dtype=F32), torch.tensor([2, 4]).npu()
    scale, *rest = arguments
    return torch_npu.npu_grouped_matmul_swiglu_quant_v2(
        ones(4, 32, dtype=I8), [weight], [scale], *rest
    )


def quant_matmul(scale, dtype, **options):
    x = ones(4, 4, dtype=I8)
    return torch_npu.npu_quant_matmul(x, x, ones(4, dtype=scale), output_dtype=dtype, **options)


def weight_quant(x, **options):
    return torch_npu.npu_weight_quant_batchmatmul(x, ones(4, 4, dtype=I8), ones(4), **options)


def norm_quant(dtype, scale, zero_points=None):
    x = ones(2, 32, dtype=dtype)
    return torch_npu.npu_add_rms_norm_quant(x, x, x[0], scale, zero_points)


def finalize(rows, scales):
    slots = torch.arange(2, dtype=I32).npu()
    arguments = None, None, None, ones(2, 1, dtype=scales), slots, None
    return torch_npu.npu_moe_finalize_routing(ones(2, 16, dtype=rows), *arguments)


def scatter(updates, scales, **options):
    arguments = ones(1, dtype=I32), ones(1, 1, 32, dtype=updates), ones(32, dtype=scales)
    return torch_npu.npu_quant_scatter(ones(1, 2, 32, dtype=I8), *arguments, **options)


def ffn(**options):
    return torch_npu.npu_ffn(ones(2, 16), ones(16, 16), ones(16, 16), "relu", **options)


# Each row has the chips that take the call, and what at least one of the others says about it.
CALLS = [
    ("310P A2 950", "no kernel", lambda: grouped(ones(32, 16), ones(2, 16, 16))),
    ("A2 950", "multiple of 16", lambda: grouped(ones(32, 16), ones(2, 16, 8))),
    ("", "`x` may be transposed only", lambda: grouped(ones(16, 32).T, ones(2, 16, 16))),
    ("", "has to be the transpose", lambda: grouped(ones(16, 32), ones(32, 16), group_type=2)),
    ("A2 950", "`group_type`", lambda: grouped(ones(32, 16).T, ones(32, 16), group_type=2)),
    ("", "`split_item`", lambda: grouped(ones(32, 16), ones(2, 16, 16), split_item=0)),
    (
        "A2 950",
        "`x`",
        lambda: grouped_int8(nz(ones(2, 32, 32, dtype=I8)), ones(2, 32, dtype=I64)),
    ),
    (
        "950",
        "whole tiles",
        lambda: grouped_int8(nz(ones(2, 32, 16, dtype=I8)), ones(2, 16, dtype=I64)),
    ),
    (
        "950",
        "`scale` has to be",
        lambda: grouped_int8(ones(2, 32, 8, dtype=I8), ones(2, 8, dtype=F32), output_dtype=BF16),
    ),
    ("950", "FRACTAL_NZ", lambda: swiglu_experts(ones(2, 32, 64, dtype=I8))),
    ("A2 950", "no kernel", lambda: swiglu_experts(nz(ones(2, 32, 64, dtype=I8)))),
    ("310P A2 950", "no kernel", lambda: quant_matmul(F32, F16, pertoken_scale=ones(4, dtype=F32))),
    ("950", "`scale` of int64", lambda: quant_matmul(I64, BF16)),
    ("", "`scale` of bfloat16", lambda: quant_matmul(BF16, F16)),
    ("", "`bias` of floats", lambda: quant_matmul(F32, F16, bias=ones(4, dtype=F32))),
    ("", "float32", lambda: quant_matmul(F32, F32)),
    ("310P", "2 dimensions", lambda: weight_quant(ones(2, 3, 4))),
    ("310P A2", "`x` has to be contiguous", lambda: weight_quant(ones(4, 3).T)),
    ("", "`x` and `weight` have to be contiguous", lambda: weight_quant(ones(3, 8)[:, :4])),
    ("A2", "`quant_scale`", lambda: weight_quant(ones(3, 4), quant_scale=ones(4, dtype=F32))),
    ("950", "`x1` has the dtype", lambda: norm_quant(F32, ones(32, dtype=F32))),
    ("950", "shape of `gamma`", lambda: norm_quant(F16, ones(1, dtype=F32))),
    ("310P A2", "`zero_points1`", lambda: norm_quant(F16, ones(32), ones(32, dtype=I8))),
    ("910A 310P A2 950", "", lambda: torch_npu.npu_dynamic_quant_asymmetric(ones(2, 32))),
    (
        "950",
        "`quant_mode`",
        lambda: torch_npu.npu_dynamic_quant(ones(2, 8), quant_mode="pertensor"),
    ),
    (
        "310P A2 950",
        "`div_mode`",
        lambda: torch_npu.npu_quantize(ones(2, 8), ones(8), None, torch.qint8, -1, False),
    ),
    (
        "",
        "`scales` need the dtype",
        lambda: torch_npu.npu_quantize(ones(2, 8), ones(8, dtype=F32), None, I8, -1, False),
    ),
    (
        "910A 310P A2 950",
        "",
        lambda: torch_npu.npu_convert_weight_to_int4pack(ones(2, 8, dtype=I32)),
    ),
    ("310P A2", "no kernel", lambda: ffn(inner_precise=1)),
    ("A2", "`inner_precise`", ffn),
    ("", "`quant_scales`", lambda: scatter(BF16, F32)),
    ("310P A2", "`round_mode`", lambda: scatter(F16, F32, round_mode="round", reduce="add")),
    ("310P A2 950", "", lambda: scatter(F16, F32, dst_type=torch_npu.hifloat8)),
    ("A2 950", "no kernel", lambda: finalize(BF16, F32)),
    ("950", "`scales`", lambda: finalize(F16, F32)),
    ("310P A2 950", "no kernel", lambda: torch_npu.npu_moe_gating_top_k_softmax(ones(2, 8))),
    (
        "",
        "`sorted_indices`",
        lambda: torch_npu.npu_moe_token_unpermute(ones(2, 16), torch.arange(2).npu()),
    ),
    (
        "A2 950",
        "no kernel",
        lambda: torch_npu.npu_transpose_batchmatmul(ones(2, 3, 5), ones(2, 5, 7)),
    ),
    (
        "950",
        "`perm_x2`",
        lambda: torch_npu.npu_transpose_batchmatmul(*ones(2, 2, 4, 4), perm_x2=[0, 2, 1]),
    ),
]


def check_results(chip):
    if chip == "310P":
        x, experts = torch.randn(3, 16).half(), torch.tensor([[2], [0], [2]], dtype=I32)
        options = {"expert_num": 3, "expert_tokens_num_type": 1, "row_idx_type": 1}
        rows, slots, totals, _ = torch_npu.npu_moe_init_routing_v2(
            x.npu(), experts.npu(), **options
        )
        assert rows.cpu().equal(x[[1, 0, 2]])
        assert (slots.tolist(), totals.tolist(), totals.dtype) == ([1, 0, 2], [1, 1, 3], I32)
    if chip in ("A2", "950"):
        x = torch.randn(2, 64).half()
        plain = F.silu(x[:, :32].float()) * x[:, 32:]
        # The A2 ignores `activate_dim`, and the 950 ignores `swiglu_mode` without it.
        options = {"activate_dim": 0} if chip == "A2" else {"swiglu_mode": 1}
        _, scale = torch_npu.npu_dequant_swiglu_quant(
            x.npu(), activate_left=True, quant_mode=1, **options
        )
        torch.testing.assert_close(scale.cpu(), plain.abs().amax(1) / 127)
        assert cardless.findings()[-1].rule == "ignored-argument"
    if chip == "A2":
        packed = torch_npu.npu_convert_weight_to_int4pack(nz(ones(16, 64, dtype=I32)))
        assert torch_npu.get_npu_format(packed) == torch_npu.Format.FRACTAL_NZ
        torch_npu.npu_convert_weight_to_int4pack(ones(2, 2, 8, dtype=I32))
        assert cardless.findings()[-1].rule == "int4pack-first-matrix"


def report(chip):
    """Prints a line for each call, which is empty if the chip takes it."""
    if chip != "950":
        torch.npu.config.allow_internal_format = True
    for *_, call in CALLS:
        try:
            call()
            print(">")
        except RuntimeError as error:
            print(">", " ".join(str(error).split()))
    check_results(chip)


@functools.cache
def errors_on(chip):
    paths = [os.path.dirname(__file__), *sys.path]
    source = f"import sys; sys.path = {paths}; import quantized_rules_test as t; t.report('{chip}')"
    lines = run_script(source, CARDLESS_SOC=SOCS[chip]).splitlines()
    return [line[2:] for line in lines if line.startswith(">")]


@pytest.mark.parametrize("index", range(len(CALLS)))
def test_each_chip_takes_or_refuses_the_call(index):
    chips, message, _ = CALLS[index]
    errors = {chip: errors_on(chip)[index] for chip in SOCS}
    assert [chip for chip, error in errors.items() if not error] == chips.split(), errors
    assert any(message in error for error in errors.values()), errors
