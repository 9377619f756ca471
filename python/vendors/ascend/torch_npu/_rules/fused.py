"""The limits of the vendor's own operators, by chip and compile mode."""

import dataclasses
import functools
from collections.abc import Callable

from cardless._checks import tables
from cardless._checks.rules import Breach, Call, Rule, plain
from torch_npu._rules import dtypes
from torch_npu._rules.arguments import given, ignored, unlike
from torch_npu._rules.wording import BEFORE_950, BEFORE_A2

_DOCS = "op-plugin: each operator's page in docs/zh/custom_APIs"
_ROTARY = "npu_rotary_mul npu_rotary_mul_backward"
_ROTARY_SOURCE = "op-plugin: aclops/RotaryMulKernelNpu.cpp"
_TRAINING_ATTENTION = "npu_fusion_attention npu_fusion_attention_v2 npu_fusion_attention_v3"
_PORTABLE = "Choose a portable branch on this chip, by `torch.npu.get_device_name()`."
_NO_JIT = "On A2 or later, call `torch.npu.set_compile_mode(jit_compile=False)`"

# For each chip and operator, the dtypes of some arguments. Those with none are not taken at all.
_NARROWER = {
    "910A": {
        "npu_scatter_nd_update": {"self": "f32 f16 bool"},
        "scatter_update": {"self": "i8 i32 f16 f32"},
    },
    "310P": {
        "npu_scatter_nd_update": {"self": "f32 f16 bool"},
        "npu_prompt_flash_attention": {
            "query": "f16",
            "pse_shift actual_seq_lengths actual_seq_lengths_kv quant_scale2 pre_tokens "
            "num_key_value_heads sparse_mode": "",
        },
        "npu_incre_flash_attention": {"query": "f16", "pse_shift quant_scale2 quant_offset2": ""},
        "npu_grouped_matmul": {
            "x weight": "f16",
            "scale antiquant_scale antiquant_offset tuning_config act_type": "",
        },
        "npu_moe_init_routing_v2": {"quant_mode drop_pad_mode expert_capacity": ""},
        "npu_quant_matmul": {"x1 x2": "i8", "scale": "f32 i64", "pertoken_scale": ""},
        "npu_weight_quant_batchmatmul": {"x": "f16", "weight": "i8", "quant_scale": ""},
        "npu_anti_quant": {"x": "i8", "scale": "f32"},
        "npu_quant_scatter": {"updates": "f16", "quant_scales": "f32", "quant_zero_points": "i32"},
    },
}


@functools.cache
def _absent() -> dict[str, list[str]]:
    return {op: chips for op, *chips in map(str.split, tables.lines(__file__, "absent.txt"))}


def _is_absent(call: Call) -> bool:
    return call.name.startswith("npu::") and call.chip in _absent().get(call.op, ())


def _beyond_the_chip(call: Call) -> str:
    for names, accepted in _NARROWER[call.chip].get(call.op, {}).items():
        if not accepted and (detail := given(names)(call)):
            return detail
        for name, operand in call.operands(*names.split()):
            if operand.dtype not in dtypes.parse(accepted):
                return f"`{name}` is {plain(operand.dtype)}."
    return ""


def _is_compiled(call: Call) -> bool:
    """Whether the vendor takes its older path, aclop."""
    return call.jit or call.chip in BEFORE_A2


def _rotary_rank(call: Call) -> Breach | None:
    spellings = {"self": "x", "r1": "r1", "r2": "r2"}
    for name, operand in call.operands(*spellings):
        if _is_compiled(call) and len(operand.shape) != 4:
            return Breach(
                f"`{name}` has {len(operand.shape)} dimensions.",
                f"The dim of input tensor [{spellings[name]}] shoule equal to four.",
            )
    return None


def _lengths(call: Call) -> tuple[int, int]:
    """Of the queries and the keys; at most, if they are packed."""
    layout = call["input_layout"].upper().partition("_")[0]
    axis = max(layout.find("S"), layout.find("T"), 0)
    query, key = call["query"].shape, call["key"].shape
    return (query[axis], key[axis]) if axis < min(len(query), len(key)) else (0, 0)


def _narrows_window(call: Call) -> bool:
    """Zero tokens ahead only repeats that attention is causal."""
    before, ahead = (value for name, value in call.arguments.items() if name.endswith("kens"))
    is_causal = call["sparse_mode"] in (2, 3)
    return bool(before < max(_lengths(call)) or (ahead < _lengths(call)[1] and not is_causal))


def _window_ignored(call: Call) -> str:
    mode = call["sparse_mode"]
    if call["atten_mask"] is None and mode in (2, 3, 4):
        return f"With no `atten_mask`, sparse_mode {mode} masks nothing."
    if call["atten_mask"] is None and _narrows_window(call):
        return "With no `atten_mask`, the numbers of tokens before and ahead mask nothing."
    if mode in (1, 2, 3) and _narrows_window(call):
        return f"sparse_mode {mode} has no window of tokens before and ahead."
    return ""


def _decoding_window_ignored(call: Call) -> str:
    queries, keys = _lengths(call)
    decodes = queries == 1 and call["input_layout"] != "TND" and call["query_rope"] is None
    if decodes and call["block_table"] is None and call["pre_tokens"] < keys - 1:
        return "With one query, `pre_tokens` and `sparse_mode` mask nothing."
    return ""


def _window_rule(ops: str, when: Callable[[Call], str]) -> Rule:
    return Rule(
        name="attention-window-ignored",
        severity="warning",
        ops=ops,
        when=when,
        is_sized=True,
        cause="The card silently ignores these arguments.",
        fix="Pass `atten_mask`. For a sliding window, pass sparse_mode 4 too.",
        source=_DOCS,
    )


RULES = [
    Rule(
        name="operator-not-on-950",
        severity="error",
        chips=["950"],
        when=_is_absent,
        phrase="Current device only support aclnn operator, but current operator {op} do not have "
        "aclnn implementation",
        code="ERR00007",
        cause="This chip has only precompiled kernels, and there is none for the operator.",
        fix=_PORTABLE,
        source="Ascend/pytorch: torchnpugen/gen.py; absent.txt",
    ),
    Rule(
        name="operator-withdrawn",
        severity="error",
        ops="npu_prompt_flash_attention npu_incre_flash_attention npu_fusion_attention_v3 "
        "npu_fusion_attention_grad_v3 npu_ciou_backward",
        chips=["950"],
        when=lambda call: Breach(
            phrase={
                "attention": f"Interface {call.op} is no longer supported on Ascend950.",
                "v3": "Ascend950 not support",
                "backward": f"{call.op} is not supported on Ascend950 and above",
            }[call.op.rpartition("_")[2]]
        ),
        code="ERR01007",
        cause="The vendor has withdrawn the operator on this chip.",
        fix="For attention, call `npu_fused_infer_attention_score` or `npu_fusion_attention`.",
        source="op-plugin: FlashAttentionKernelNpuOpApi.cpp, CiouKernelNpuOpApi.cpp",
    ),
    Rule(
        name="operator-not-on-chip",
        severity="warning",
        chips=BEFORE_950,
        when=_is_absent,
        cause="The vendor does not list this chip for the operator.",
        fix=_PORTABLE,
        source=f"{_DOCS}; absent.txt",
    ),
    *(
        Rule(
            name="option-not-on-chip",
            severity="warning",
            ops=" ".join(operators),
            chips=[chip],
            when=_beyond_the_chip,
            is_sized=True,
            cause="The vendor does not list this dtype or option for the chip.",
            fix=_PORTABLE,
            source=_DOCS,
        )
        for chip, operators in _NARROWER.items()
    ),
    Rule(
        name="rotary-mode",
        severity="error",
        ops=_ROTARY,
        when=lambda call: _is_compiled(call) and call["rotary_mode"] == "interleave",
        phrase="{op} in aclop only support rotary_mode with half, but got interleave",
        code="ERR01001",
        cause='With JIT on, or before A2, the only mode is "half".',
        fix=f'{_NO_JIT}, or reorder the channels for "half".',
        source=_ROTARY_SOURCE,
    ),
    Rule(
        name="rotary-rank",
        severity="error",
        ops=_ROTARY,
        when=_rotary_rank,
        code="ERR01001",
        cause="With JIT on, or before A2, each tensor needs four.",
        fix=f"{_NO_JIT}, or add a dimension with `unsqueeze`.",
        source=_ROTARY_SOURCE,
    ),
    Rule(
        name="rotary-width",
        severity="warning",
        ops="npu_rotary_mul",
        when=lambda call: not _is_compiled(call) and call["self"].shape[-1:] >= [896],
        is_sized=True,
        cause="The vendor lists only head sizes below 896.",
        fix="Write `x * r1 + rotate_half(x) * r2`.",
        source=_DOCS,
    ),
    Rule(
        name="rotary-matrix-ignored",
        severity="warning",
        ops="npu_rotary_mul",
        when=lambda call: _is_compiled(call) and call["rotate"] is not None,
        cause="With JIT on, or before A2, the card silently ignores `rotate`.",
        fix=f"{_NO_JIT}, or write `x * r1 + (x @ rotate) * r2`.",
        source=_ROTARY_SOURCE,
    ),
    Rule(
        name="rms-norm-weights",
        severity="error",
        ops="npu_rms_norm",
        when=lambda call: unlike(call, "aclnnRmsNorm", "self", {"gamma": "gamma"}, or_float32=True),
        is_fatal=True,
        cause="`gamma` has to be float32, or of the input's dtype.",
        fix="Cast `gamma` to the input's dtype.",
        source="vllm-project/vllm-omni#6639",
    ),
    _window_rule(_TRAINING_ATTENTION, _window_ignored),
    _window_rule("npu_fused_infer_attention_score", _decoding_window_ignored),
    dataclasses.replace(
        ignored(_TRAINING_ATTENTION, "seed offset", "FlashAttentionKernelNpuOpApi.cpp"),
        when=lambda call: call.arguments.get("dropout_mask") is None and given("seed offset")(call),
    ),
    ignored(
        "npu_grouped_matmul.List",
        "per_token_scale activation_input act_type group_list_type",
        "GroupedMatmulKernelNpuOpApi.cpp",
    ),
    ignored(
        "npu_prompt_flash_attention npu_incre_flash_attention",
        "padding_mask",
        "FlashAttentionKernelNpuOpApi.cpp",
    ),
    ignored("npu_quant_scatter", "reduce", "QuantScatterKernelNpuOpApi.cpp"),
    ignored("npu_quant_scatter", "round_mode", "QuantScatterKernelNpuOpApi.cpp", BEFORE_950),
    ignored("npu_quant_conv2d", "offset", "aclops/QuantConv2DKernelNpu.cpp", BEFORE_950),
    ignored(
        "npu_dequant_swiglu_quant",
        "round_mode activate_dim",
        "DequantSwigluQuantOpApi.cpp",
        BEFORE_950,
    ),
    ignored(
        "npu_convert_weight_to_int4pack",
        "inner_k_tiles",
        "ConvertWeightToINT4PackKernelNpuOpApi.cpp",
    ),
]
