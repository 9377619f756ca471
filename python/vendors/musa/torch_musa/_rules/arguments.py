"""Rules about arguments that the card treats differently from the CPU."""

import math
import sys

import torch

from cardless._checks.call_facts import CallFacts, plain
from cardless._checks.judge import Breach, Rule, difference

_SOURCE = "MooreThreads/torch_musa: "
_MOST_TRIANGULAR_DIMENSIONS = 7
# For each operator, its input, the arguments that need the input's dtype, and the vendor's error.
_SAME_DTYPE = {
    "addcdiv": (
        "self",
        "tensor1 tensor2",
        "Dtype of self, input1, input2, output should be the same",
    ),
    "native_layer_norm": ("input", "weight bias", "Dtypes of output/{} must be same"),
    "rms_norm": (
        "input",
        "weight",
        "DTypes of input/{} tensors of FusedRMSNormForwardOut must be the same",
    ),
}


def _mixed_dtypes(call: CallFacts) -> Breach | None:
    first, others, phrase = _SAME_DTYPE[call.op.removesuffix("_")]
    dtype = call[first].dtype
    for name, tensor in call.operands(*others.split()):
        if tensor.dtype != dtype:
            detail = f"`{name}` is {plain(tensor.dtype)}, and `{first}` {plain(dtype)}."
            return Breach(detail, phrase.format(name))
    return None


def _truncates_bounds(call: CallFacts) -> Breach | None:
    if call["self"].dtype not in (torch.int32, torch.int64):
        return None
    bounds = {name: call.get(name) for name in ("min", "max")}
    whole = {n: int(x) for n, x in bounds.items() if isinstance(x, float) and math.isfinite(x)}
    return Breach(instead=whole) if whole else None


RULES = [
    Rule(
        name="mixed-dtypes",
        severity="error",
        ops=" ".join(_SAME_DTYPE),
        when=_mixed_dtypes,
        cause="The card's kernel takes one dtype for these arguments.",
        fix="Cast them to one dtype. For a norm, cast its input to that of `weight`.",
        source=_SOURCE + "LayerNorm.cpp, RMSNorm.cpp, Ternary.cpp",
    ),
    Rule(
        name="renorm-order",
        severity="error",
        ops="renorm",
        when=lambda call: call["p"] == 0,
        phrase="renorm: non-positive-norm not supported",
        cause="`p` has to be positive, as on the CPU.",
        fix="Count the nonzero elements with `count_nonzero`, and scale by that.",
        source="PyTorch: Normalization.cpp",
    ),
    Rule(
        name="embedding-frequency",
        severity="error",
        ops="embedding_dense_backward",
        when=lambda call: call["scale_grad_by_freq"],
        phrase="scale grad by the frequency of the words in the mini-batch is not supported yet",
        cause="The card's gradient of an embedding has no `scale_grad_by_freq`.",
        fix="Leave `scale_grad_by_freq` off, and divide the gradient by the counts afterwards.",
        source=_SOURCE + "Embedding.mu",
    ),
    Rule(
        name="rank",
        severity="error",
        ops="tril triu",
        when=lambda call: call["self"].ndim > _MOST_TRIANGULAR_DIMENSIONS and call["self"].numel,
        phrase="For dim>=8, float64 and int64 dtype would fail to run",
        cause=f"`self` may have at most {_MOST_TRIANGULAR_DIMENSIONS} dimensions, in any dtype.",
        fix="Merge some dimensions first.",
        source=_SOURCE + "Triangular.cpp",
    ),
    Rule(
        name="ignored-argument",
        severity="warning",
        ops="_embedding_bag",
        when=lambda call: call["per_sample_weights"] is not None,
        cause="The card ignores `per_sample_weights` when a gradient is needed.",
        fix="Look the rows up with `embedding`, and weight and sum them yourself.",
        source=_SOURCE + "EmbeddingBag.cpp",
    ),
    difference(
        name="narrow-index",
        ops="scatter.src scatter_.src scatter.src_out scatter.value scatter_.value "
        "scatter.value_out scatter_add",
        when=lambda call: call["index"].dtype == torch.int32,
        instead={"index": torch.int64},
        cause="The card takes an int32 `index`.",
        source=_SOURCE + "Scatter.cpp",
    ),
    difference(
        name="byte-mask",
        ops="masked_select masked_scatter",
        when=lambda call: call["mask"].dtype == torch.uint8,
        instead={"mask": torch.bool},
        cause="The card takes a uint8 `mask`.",
        source=_SOURCE + "MaskedSelect.cpp",
    ),
    difference(
        name="clamp-bounds",
        ops="clamp.default clamp_.default clamp_min.default clamp_min_.default clamp_max.default "
        "clamp_max_.default",
        when=_truncates_bounds,
        cause="For an integer tensor the card truncates `min` and `max`, and keeps the dtype.",
        fix="Cast the tensor to a float dtype first.",
        source=_SOURCE + "Clamp.cpp",
    ),
    difference(
        name="rms-norm-epsilon",
        ops="rms_norm",
        when=lambda call: call["eps"] is None,
        instead={"eps": sys.float_info.epsilon},
        cause="The card's default `eps` is float64's epsilon, whatever the input's dtype.",
        fix="Give `eps`.",
        source=_SOURCE + "its patch of PyTorch's layer_norm.cpp",
    ),
]
