"""Rules about MCCL, the vendor's library of collectives.

The process group presents each tensor of a collective as a call of the pseudo-operator
`card::collective`, and each reduction as a call of `card::reduction` (core/c10d/rules.cc).
"""

import torch

from cardless._checks.call_facts import CallFacts, plain
from cardless._checks.judge import Breach, Rule

_SOURCE = "MooreThreads/torch_musa: ProcessGroupMCCL.cpp"
_UNKNOWN_DTYPES = (torch.int16, torch.uint16, torch.uint32, torch.uint64)


def _unknown_reduction(call: CallFacts) -> Breach | None:
    op = call["reduce_op"]
    if op == "AVG" and call["dtype"] == torch.bool:
        return Breach(phrase="Cannot use ReduceOp.AVG with Boolean inputs")
    is_known = op in ("SUM", "AVG", "PRODUCT", "MIN", "MAX")
    return None if is_known else Breach(phrase=f"Unexpected ReduceOp: {op}")


RULES = [
    Rule(
        name="mccl-absent",
        severity="error",
        ops="",
        chips=("qy1",),
        cause="This chip has no MCCL.",
        fix="Use the backend `gloo` on CPU tensors, or a later chip.",
        source="MooreThreads/torch_musa: README.md",
    ),
    Rule(
        name="mccl-dtype",
        severity="error",
        ops="collective",
        when=lambda call: (
            call["tensor"].dtype in _UNKNOWN_DTYPES and f"It is {plain(call['tensor'].dtype)}."
        ),
        phrase="Input tensor data type in not supported for MCCL process group",
        cause="Of the integers, MCCL has int8, uint8, int32 and int64.",
        fix="Cast the tensor to one of those.",
        source=_SOURCE,
    ),
    Rule(
        name="mccl-reduction",
        severity="error",
        ops="reduction",
        when=_unknown_reduction,
        cause="MCCL has SUM, PRODUCT, MIN and MAX, and AVG for numbers.",
        fix="For flags, use MIN in place of BAND, and MAX in place of BOR.",
        source=_SOURCE,
    ),
    Rule(
        name="mccl-contiguous",
        severity="error",
        ops="collective",
        when=lambda call: call["has_gaps"],
        phrase="Tensors must be contiguous",
        cause="MCCL sends one run of memory.",
        fix="Call `contiguous()` on the tensor first.",
        source=_SOURCE,
    ),
]
