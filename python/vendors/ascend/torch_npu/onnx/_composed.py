"""The vendor's operators that are exported as standard nodes, by tracing PyTorch's instead."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

import torch_npu


def _convolve(x: torch.Tensor, *arguments: Any) -> Any:
    return getattr(functional, f"conv{x.dim() - 2}d")(x, *arguments)


def _convolve_transposed(x: torch.Tensor, weight: torch.Tensor, *arguments: Any) -> Any:
    bias, padding, output_padding, stride, dilation, groups = arguments
    convolve = getattr(functional, f"conv_transpose{x.dim() - 2}d")
    return convolve(x, weight, bias, stride, padding, output_padding, groups, dilation)


def _extreme(find: Callable[..., Any]) -> Callable[..., Any]:
    def with_int32_indices(*arguments: Any) -> Any:
        values, indices = find(*arguments)
        return values, indices.int()

    return with_int32_indices


def _pad(x: torch.Tensor, paddings: list[int]) -> torch.Tensor:
    """`paddings` has a pair for each dimension, and PyTorch starts at the last."""
    pairs = zip(paddings[-2::-2], paddings[::-2], strict=True)
    return functional.pad(x, [size for pair in pairs for size in pair])


# Each formula takes all the arguments of the operator's schema, in their order.
_FORMULAS: dict[str, Callable[..., Any]] = {
    "npu_bmmV2": lambda a, b, sizes: (a @ b).reshape(sizes) if sizes else a @ b,
    "npu_broadcast": torch.Tensor.expand,
    "npu_confusion_transpose": lambda x, perm, shape, first: (
        x.permute(perm).reshape(shape) if first else x.reshape(shape).permute(perm)
    ),
    **dict.fromkeys(["npu_conv2d", "npu_conv3d", "npu_convolution"], _convolve),
    **dict.fromkeys(["npu_conv_transpose2d", "npu_convolution_transpose"], _convolve_transposed),
    "npu_dtype_cast": lambda x, dtype, _: x.to(dtype),
    "npu_layer_norm_eval": functional.layer_norm,
    "npu_linear": functional.linear,
    "npu_max": _extreme(torch.max),
    "npu_min": _extreme(torch.min),
    "npu_pad": _pad,
    "npu_reshape": lambda x, shape, _: x.reshape(shape),
    "npu_silu": functional.silu,
    "npu_sort_v2": lambda x, dim, descending: x.sort(dim, descending).values,
    "npu_transpose": lambda x, perm, _: x.permute(perm),
}


def _exportable(op: Any, formula: Callable[..., Any]) -> Callable[..., Any]:
    parameters = getattr(op, op.overloads()[0])._schema.arguments

    def call(*arguments: Any, **options: Any) -> Any:
        if not torch.onnx.is_in_onnx_export():
            return op(*arguments, **options)
        rest = [options.pop(each.name, each.default_value) for each in parameters[len(arguments) :]]
        if options:
            raise TypeError(f"{op} cannot be exported with {', '.join(options)}.")
        return formula(*arguments, *rest)

    return call


def install() -> None:
    for name, formula in _FORMULAS.items():
        setattr(torch_npu, name, _exportable(getattr(torch.ops.npu, name), formula))
