"""Repeats a call on the CPU."""

from typing import Any

import torch
from torch import Tensor

from cardless._torch.internals import tree_map, tree_map_only
from cardless.debug import _operators
from cardless.debug._calls import ObservedCall, split
from cardless.debug._operators import Arguments, Function
from cardless.debug._text import Say

aten = torch.ops.aten

# This stands for a result that the CPU's kernel cannot check.
UNSPECIFIED = object()


def repeat(call: ObservedCall, say: Say) -> tuple[Any, Arguments]:
    """Runs the call on the CPU, and returns the result and the arguments as it left them."""
    arguments = _on_cpu(call)
    try:
        return _run(call.function, arguments), arguments
    except RuntimeError as error:
        arguments, widened = _on_cpu(call), dict[int, Any]()

        def widen(value: Any) -> Any:
            dtype = value.dtype if isinstance(value, Tensor) else value
            if isinstance(dtype, torch.dtype) and dtype.is_floating_point and dtype.itemsize < 4:
                wide = value.float() if isinstance(value, Tensor) else torch.float32
                return widened.setdefault(id(value), wide)
            return value

        arguments = tree_map(widen, arguments)
        if not widened:
            raise
        say(f"{first_line(error)}\nConvert to float32 ...")
        return _run(call.function, arguments), arguments


def first_line(error: Exception) -> str:
    """Returns the start of an error, since PyTorch's messages go on to list every backend."""
    return str(error).partition("\n")[0].partition(" This could be because")[0]


def _on_cpu(call: ObservedCall) -> Arguments:
    arguments: Arguments = tree_map_only(
        torch.device, lambda _: torch.device("cpu"), call.on_host()
    )
    return arguments


def _run(function: Function, arguments: Arguments) -> Any:
    args, kwargs = split(arguments)
    stand_in = _STAND_INS.get(getattr(function, "overloadpacket", function), function)
    result = stand_in(*args, **kwargs)
    # The CPU computes some gradients that were not asked for.
    if mask := _operators.argument(function, arguments, "output_mask"):
        return [item if wanted else UNSPECIFIED for item, wanted in zip(result, mask, strict=True)]
    return result


def _embedding_bag(*args: Any, **kwargs: Any) -> list[Any]:
    """Checks only the first result. The others serve the backward pass, and vary by backend."""
    return [aten._embedding_bag(*args, **kwargs)[0], *[UNSPECIFIED] * 3]


def _attention(q: Tensor, k: Tensor, v: Tensor, *options: Any, scale: Any = None) -> list[Any]:
    bias, _, is_causal = (*options, *(None, 0, False)[len(options) :])[:3]
    out, _ = _flash(q, k, v, bias, is_causal, scale)
    return [out, *[UNSPECIFIED] * 8]


def _attention_backward(
    grad: Tensor, q: Tensor, k: Tensor, v: Tensor, bias: Any, *options: Any, scale: Any = None
) -> list[Any]:
    mask, *_, is_causal, _seed, _offset = options
    grads = aten._scaled_dot_product_flash_attention_for_cpu_backward(
        *(t.contiguous() for t in (grad, q, k, v)),
        *_flash(q, k, v, bias, is_causal, scale),
        0,
        is_causal,
        attn_mask=bias,
        scale=scale,
    )
    return [*(g if mask[index] else UNSPECIFIED for index, g in enumerate(grads)), UNSPECIFIED]


def _flash(q: Tensor, k: Tensor, v: Tensor, bias: Any, is_causal: bool, scale: Any) -> Any:
    return aten._scaled_dot_product_flash_attention_for_cpu(
        *(t.contiguous() for t in (q, k, v)), 0, is_causal, attn_mask=bias, scale=scale
    )


# The CPU has these operators under other names, or with other results.
_STAND_INS: dict[Any, Function] = {
    aten._embedding_bag: _embedding_bag,
    aten._embedding_bag_forward_only: _embedding_bag,
    aten._scaled_dot_product_fused_attention_overrideable: _attention,
    aten._scaled_dot_product_fused_attention_overrideable_backward: _attention_backward,
}
