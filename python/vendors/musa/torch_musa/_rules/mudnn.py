"""Rules about the dtypes and ranks that the card's kernels accept."""

import functools
import os
from typing import NamedTuple

import torch

from cardless._checks import tables
from cardless._checks.call_facts import CallFacts, plain
from cardless._checks.judge import Breach, Rule

_MOST_DIMENSIONS = 8
# The vendor passes these operators straight to muDNN. Its other kernels are ported from CUDA.
_GEMM_OPS = "addmm addmv baddbmm bmm convolution convolution_backward dot mm mv"
_OTHER_MUDNN_OPS = """
    _log_softmax _log_softmax_backward_data _softmax _softmax_backward_data abs addcdiv addcmul
    clamp clamp_max clamp_min elu exp gelu gelu_backward glu leaky_relu log mean native_batch_norm
    native_dropout native_group_norm native_layer_norm neg relu rsqrt sigmoid silu softmax sort sqrt
    sum tanh topk
"""
_SPELLINGS = {
    torch.float64: "Double",
    torch.float16: "Half",
    torch.bfloat16: "BFloat16",
    torch.int64: "Long",
    torch.int32: "Int",
    torch.int16: "Short",
    torch.int8: "Char",
    torch.uint8: "Byte",
}
# TORCH_USE_MUSA_DOUBLE_CAST spares each operator whose name contains one of these words. The
# vendor matches substrings in just this way.
_NEVER_NARROWED = """
    empty zeros ones full rand arange linspace logspace eye scalar_tensor copy clone detach reshape
    view as_strided expand narrow slice select transpose permute contiguous index gather scatter
    masked_fill nonzero where
"""


class _Limit(NamedTuple):
    argument: str
    accepted: list[str]
    phrase: str


@functools.cache
def _limits() -> dict[str, _Limit]:
    rows = (line.split("\t") for line in tables.lines(__file__, "dtypes.tsv"))
    return {
        op: _Limit(argument, accepted.split(), phrase)
        for ops, argument, accepted, phrase in rows
        for op in ops.split()
    }


def _has(call: CallFacts, dtype: torch.dtype) -> bool:
    return any(operand.dtype == dtype for _, operand in call.operands())


def _is_narrowed(call: CallFacts) -> bool:
    return (
        os.environ.get("TORCH_USE_MUSA_DOUBLE_CAST", "").strip().lower() in ("1", "true", "on")
        and _has(call, torch.float64)
        and call.name.startswith("aten::")
        and not any(word in call.op for word in _NEVER_NARROWED.split())
        and not call.schema.is_mutable
    )


def _unlisted_dtype(call: CallFacts) -> Breach | None:
    limit = _limits().get(call.op.removesuffix("_"))
    if limit is None or _is_narrowed(call):
        return None
    for name, operand in call.operands(limit.argument):
        if plain(dtype := operand.dtype) not in limit.accepted:
            return Breach(
                f"`{name}` is {plain(dtype)}, and may be {', '.join(limit.accepted)}.",
                limit.phrase.format(_SPELLINGS.get(dtype, plain(dtype).title())),
            )
    return None


def _too_many_dimensions(call: CallFacts) -> Breach | None:
    for name, operand in call.operands():
        if (rank := operand.ndim) > _MOST_DIMENSIONS:
            return Breach(
                f"`{name}` has {rank} dimensions.",
                f"mudnn only support intput tensors'dim <= {_MOST_DIMENSIONS}, but it is {rank}",
            )
    return None


RULES = [
    Rule(
        name="dtype",
        severity="error",
        when=_unlisted_dtype,
        cause="The card's kernel checks its dtypes.",
        fix="Cast the input to float32 before the forward op. For float64, "
        "`TORCH_USE_MUSA_DOUBLE_CAST=1` does so.",
        source="MooreThreads/torch_musa: csrc/aten/ops; dtypes.tsv",
    ),
    Rule(
        name="double-cast",
        severity="note",
        when=_is_narrowed,
        narrows=True,
        cause="TORCH_USE_MUSA_DOUBLE_CAST is set, so float64 is computed in float32.",
        fix="Where the precision matters, compute on the CPU.",
        source="MooreThreads/torch_musa: register_wrapper.h",
    ),
    Rule(
        name="bfloat16",
        severity="error",
        ops=_GEMM_OPS,
        chips=("qy1",),
        when=lambda call: _has(call, torch.bfloat16),
        cause="This chip stores bfloat16, but does not multiply it.",
        fix="Use float16, and ask `is_bf16_supported(including_emulation=False)`.",
        source="MooreThreads/torch_musa: device.py, and the tests that it skips",
    ),
    Rule(
        name="rank",
        severity="error",
        ops=_OTHER_MUDNN_OPS,
        when=_too_many_dimensions,
        cause="A view or a copy may have any number of dimensions, but muDNN takes at most "
        f"{_MOST_DIMENSIONS}.",
        fix="Merge some dimensions first.",
        source="MooreThreads/torch_musa: Utils.cpp",
    ),
]
