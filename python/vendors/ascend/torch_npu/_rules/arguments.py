"""Rules about arguments of PyTorch's operators that the card refuses or ignores."""

import dataclasses

import torch

from cardless._checks.call_facts import CallFacts, listed, plain
from cardless._checks.judge import Breach, Rule
from torch_npu._rules import paths, wording
from torch_npu._rules.kernel_dtypes import unlike

IGNORED_ARGUMENT = Rule(
    name="ignored-argument",
    severity="warning",
    cause="The card ignores {arguments}.",
    fix="Leave the argument out, and get its effect with another op.",
    source="",
)


def _ignored(ops: str, names: str, source: str) -> Rule:
    def given(call: CallFacts) -> str:
        passed = list(filter(call.is_given, names.split()))
        return f"The call gives {listed(passed)}." if passed else ""

    cause = IGNORED_ARGUMENT.cause.format(arguments=listed(names.split()))
    return dataclasses.replace(
        IGNORED_ARGUMENT, ops=ops, when=given, cause=cause, source=f"op-plugin: {source}"
    )


def _unlike(
    call: CallFacts, kernel: str, main: str, spellings: dict[str, str], or_float32: bool = False
) -> Breach | None:
    """Returns the kernel's error if a key of `spellings` does not have the dtype of `main`.

    `spellings` maps PyTorch's names of the arguments to those in the kernel's message.
    """
    wanted = call[main].dtype
    for name, operand in call.operands(*spellings):
        if operand.dtype != wanted and not (or_float32 and operand.dtype == torch.float32):
            return wording.refusal(
                kernel,
                unlike(spellings[name], operand.dtype, main, wanted),
                f"`{name}` is {plain(operand.dtype)}, and `{main}` {plain(wanted)}.",
            )
    return None


def _layer_norm_weights(call: CallFacts) -> Breach | None:
    spellings = {"weight": "weightOptional", "bias": "biasOptional"}
    if found := _unlike(call, "aclnnLayerNorm", "input", spellings, or_float32=True):
        return found
    if call["weight"] is None or paths.aclop_reason(call):
        return None
    return _unlike(call, "aclnnLayerNorm", "weight", {"bias": "biasOptional"})


def _group_norm_weights(call: CallFacts) -> Breach | None:
    found = _unlike(call, "aclnnGroupNorm", "input", {"weight": "gamma", "bias": "beta"})
    return found if found and not paths.aclop_reason(call) else None


RULES = [
    Rule(
        name="argsort-integers",
        severity="note",
        ops="argsort",
        when=lambda call: call["self"].dtype in (torch.int32, torch.int64),
        phrase="kernel [ArgSort] can not support dtype int32 or int64 on AiCore",
        cause="The card sorts an integer `self` on its slow AI CPU, and warns about that.",
        fix="If the values are below 2^24, cast them to float32 first.",
        source="op-plugin: ArgSortKernelNpuOpApi.cpp",
    ),
    Rule(
        name="window-dtype",
        severity="warning",
        ops="blackman_window hamming_window hann_window",
        when=lambda call: call["dtype"] is None and call["window_length"] > 1,
        cause="Without `dtype` the card builds the window from integers, which `cos_` refuses.",
        fix="Pass `dtype=torch.float32`.",
        source="Ascend/pytorch: TensorFactories.cpp; vllm-project/vllm-ascend#11627",
    ),
    Rule(
        name="layer-norm-weights",
        severity="error",
        ops="native_layer_norm",
        when=_layer_norm_weights,
        is_fatal=True,
        cause="`weight` and `bias` have to be both float32, or both of the dtype of `input`.",
        fix="Cast the weights to float32, or the input to theirs.",
        source="hicann/ops-nn: norm/layer_norm_v4; vllm-project/vllm-omni#6664",
    ),
    Rule(
        name="group-norm-weights",
        severity="error",
        ops="native_group_norm",
        when=_group_norm_weights,
        cause="`weight` and `bias` need the dtype of `input`.",
        fix="Cast the input to the dtype of the weights.",
        source="hicann/ops-nn: norm/group_norm",
    ),
    dataclasses.replace(
        _ignored("_fused_adamw_", "grad_scale found_inf", "FusedAdamWKernelNpuOpApi.cpp"),
        fix="With a `GradScaler`, make AdamW with `fused=False`. For transformers' `Trainer` that "
        'is `optim="adamw_torch"`.',
    ),
    _ignored("_linalg_svd", "driver", "op_plugin_functions.yaml"),
    _ignored("_scaled_mm _scaled_grouped_mm", "use_fast_accum", "ScaledMmKernelNpuOpApi.cpp"),
]
