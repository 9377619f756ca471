"""Composite operators: the vendor's own, and PyTorch's with the dtypes that the card accepts."""

from collections.abc import Callable
from typing import Any

import torch

from cardless import _C
from cardless._checks import rules, sites
from cardless._torch.internals import aten_kernel, define_new, tree_map_only
from torch_npu.npu import utils

Composite = Callable[..., Any]
_library = torch.library.Library("aten", "IMPL")
_vendor_library = torch.library.Library("npu", "FRAGMENT")


def _one_hot(composite: Composite, labels: torch.Tensor, *arguments: Any) -> Any:
    if labels.dtype == torch.int32:
        return composite(labels.long(), *arguments).int()
    return composite(labels, *arguments)


def _float_dtypes(arguments: Any) -> set[torch.dtype]:
    """Reads tensors and lists of them. It is much faster than flattening a tree."""
    lists = (each if isinstance(each, (list, tuple)) else [each] for each in arguments)
    dtypes = {x.dtype for each in lists for x in each if isinstance(x, torch.Tensor)}
    return {dtype for dtype in dtypes if dtype.is_floating_point}


def _lstm(composite: Composite, *arguments: Any) -> Any:
    """Lets fp16 inputs meet fp32 weights. The results have the dtype of the inputs."""
    dtypes = _float_dtypes(arguments)
    if dtypes != {torch.float16, torch.float32} or torch.is_autocast_enabled("npu"):
        return composite(*arguments)
    widened = tree_map_only(
        torch.Tensor, lambda t: t.float() if t.dtype in dtypes else t, arguments
    )
    return tree_map_only(torch.Tensor, lambda t: t.to(arguments[0].dtype), composite(*widened))


def _lstm_layers(_: Composite, *arguments: Any) -> Any:
    """Calls the core's stand-in for PyTorch's composite, which runs whole layers."""
    return _lstm(torch.ops.cardless.lstm.default, *arguments)


def _unscale(kernel: Composite, gradients: Any, found: torch.Tensor, scale: torch.Tensor) -> None:
    """Also reads the overflow flag, since a chip that saturates leaves no infinity to find."""
    kernel(gradients, found, scale)
    if _C.settings().saturates and utils.npu_check_overflow(found):
        found.fill_(1)


def _dropout_with_byte_mask(x: torch.Tensor, p: float, train: bool) -> Any:
    return torch.ops.npu._dropout_with_byte_mask(x, p)[0] if train and p != 0 else x


def _wrap(overload: str, wrapper: Callable[..., Any], key: str, original_key: str) -> None:
    """Serves `key` with `wrapper`, which is given PyTorch's kernel at `original_key` to call."""

    def kernel(*arguments: Any) -> Any:
        with rules.lifted():  # The card runs each of these as one kernel, so its parts are exempt.
            return wrapper(aten_kernel(overload, original_key), *arguments)

    _library.impl(overload, sites.untraced(kernel), key)


def register() -> None:
    name = "dropout_with_byte_mask"
    define_new(_vendor_library, f"{name}(Tensor self, float p, bool train) -> Tensor")
    _vendor_library.impl(name, _dropout_with_byte_mask, "CompositeImplicitAutograd")
    wrappers: dict[str, Callable[..., Any]] = {"one_hot": _one_hot, "lstm.input": _lstm_layers}
    wrappers |= dict.fromkeys(["lstm.data", "lstm_cell"], _lstm)
    for overload, wrapper in wrappers.items():
        # Inference mode skips the autograd key, so both are wrapped.
        for key in ("AutogradPrivateUse1", "PrivateUse1"):
            _wrap(overload, wrapper, key, "CompositeImplicitAutograd")
    _wrap("_amp_foreach_non_finite_check_and_unscale_", _unscale, "AutogradPrivateUse1", "Autograd")
