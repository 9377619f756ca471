"""Rules about PyTorch's operators whose results on the card differ from the CPU's."""

import torch

from cardless._checks.call_facts import CallFacts
from cardless._checks.judge import Breach, Rule, difference
from torch_npu._rules import paths, wording
from torch_npu.npu import npu_config

_COMPATIBLE = "Call `torch.npu.use_compatible_impl(True)` at the start of the program"
_POOLING_SOURCE = (
    "op-plugin: MaxPool2dWithIndicesKernelNpuOpApi.cpp, MaxPool3dWithIndicesKernelNpuOpApi.cpp, "
    "AdaptiveMaxPool3dKernelNpuOpApi.cpp"
)


def _is_compatible(call: CallFacts) -> bool:
    """Returns whether the call gets a kernel that follows PyTorch where the card has two."""
    if call.chip == "950":
        return True
    return npu_config.are_compatible_impl_enabled() and not paths.aclop_reason(call)


def _gives_a_mask(call: CallFacts) -> bool:
    # The plain poolings are composed of this operator, and discard its second result.
    return not call.within and not _is_compatible(call)


def _gives_int32_indices(call: CallFacts) -> Breach | None:
    if call.within or call.schema.is_mutable or paths.aclop_reason(call):
        return None
    if call.op == "max_pool2d_with_indices" and not _is_compatible(call):
        return None
    if call.op == "adaptive_max_pool3d" and (call.chip == "950" or call.promoted == torch.float64):
        return None
    return Breach(results={1: torch.int32})


def _asks_for_padding(call: CallFacts) -> str:
    if call["total_length"] > call["batch_sizes"].numel:
        return "`total_length` is more than the length of the longest sequence."
    return f"`padding_value` is {call['padding_value']}." if call["padding_value"] != 0 else ""


RULES = [
    difference(
        name="gelu-form",
        ops="gelu gelu_backward",
        chips=wording.BEFORE_950,
        when=lambda call: call["approximate"] == "none" and not _is_compatible(call),
        instead={"approximate": "tanh"},
        cause="The card ignores `approximate`, and always computes the tanh form. That differs "
        "from the exact form by up to 0.0005.",
        fix=f"{_COMPATIBLE}, and leave the JIT off.",
        source="op-plugin: GeluOutKernelNpuOpApi.cpp; ops-nn: activation/gelu",
    ),
    Rule(
        name="pooling-mask",
        severity="warning",
        ops="max_pool2d_with_indices",
        chips=wording.BEFORE_950,
        when=_gives_a_mask,
        cause="On the card `indices` is a mask of another shape and dtype, which only the backward "
        "pass can read. Its values are not public, so cardless gives PyTorch's indices.",
        fix=f"{_COMPATIBLE} and leave the JIT off, or do without `return_indices`.",
        source=_POOLING_SOURCE,
    ),
    difference(
        name="pooling-indices",
        ops="max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool3d",
        when=_gives_int32_indices,
        cause="The card gives `indices` as int32.",
        fix="Call `long()` on them where int64 is needed.",
        source=_POOLING_SOURCE,
    ),
    difference(
        name="pooling-indices",
        ops="max_pool2d_with_indices_backward max_pool3d_with_indices_backward "
        "adaptive_max_pool3d_backward",
        when=lambda call: call["indices"].dtype == torch.int32,
        instead={"indices": torch.int64},
        cause="The card takes `indices` as int32.",
        source=_POOLING_SOURCE,
    ),
    Rule(
        name="packed-sequence",
        severity="note",
        ops="_pack_padded_sequence",
        cause="On the card, the `data` of a packed sequence keeps the padding of `input`, with a "
        "row for each step and sample. cardless gives PyTorch's layout, which has no padding.",
        fix="Leave `data` to `nn.LSTM` and `pad_packed_sequence`, which know that layout.",
        source="op-plugin: PackPaddedSequenceKernelNpuOpApi.cpp",
    ),
    Rule(
        name="packed-padding",
        severity="warning",
        ops="_pad_packed_sequence",
        when=_asks_for_padding,
        cause="The card ignores `padding_value` and `total_length`, and cardless does not.",
        fix="Fill the padding with `masked_fill`, and extend it with `F.pad`.",
        source="op-plugin: PadPackedSequenceKernelNpuOpApi.cpp",
    ),
]
