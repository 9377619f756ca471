"""Rules about the calls of scaled_dot_product_attention that get the flash attention kernel."""

import torch

from cardless._checks.call_facts import CallFacts
from cardless._checks.judge import Rule

_WIDEST_HEAD = 128
_WIDE_HEADS = ((160, 160), (192, 128))
_OP = "scaled_dot_product_attention"
_SOURCE = "MooreThreads/torch_musa: SDPUtils.h"
_FIX = "Use float16 or bfloat16, and heads of up to 128 features."


def _why_not_flash(call: CallFacts) -> str:
    query, value = call["query"], call["value"]
    if call.chip == "qy1":
        return "This chip has no flash attention."
    if query.dtype not in (torch.float16, torch.bfloat16):
        return f"Flash attention takes no {query.dtype}."
    if query.ndim not in (3, 4) or query.ndim != value.ndim:
        return "Flash attention takes three or four dimensions."
    widths = query.shape[-1], value.shape[-1]
    if max(widths) > _WIDEST_HEAD and widths not in _WIDE_HEADS:
        return f"Flash attention takes no heads of {widths[0]} and {widths[1]} features."
    return ""


RULES = [
    Rule(
        name="attention-kernel",
        severity="error",
        ops=_OP,
        when=lambda call: not torch.backends.cuda.math_sdp_enabled() and _why_not_flash(call),
        phrase="Invalid backend configuration for musa!",
        cause="The math kernel is switched off.",
        fix=_FIX,
        source=_SOURCE,
    ),
    Rule(
        name="attention-math",
        severity="note",
        ops=_OP,
        when=_why_not_flash,
        cause="The card holds the whole matrix of scores, which cardless does not count.",
        fix=_FIX,
        source=_SOURCE,
    ),
]
