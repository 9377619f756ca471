"""Recasts the weights of a module that moves to the card, as the vendor does."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from cardless import _C
from cardless._torch import internals, patches
from torch_npu._formats import Format, npu_format_cast_
from torch_npu.npu import npu_config


def _on_card(module: nn.Module, names: str) -> Iterator[torch.Tensor]:
    """Yields the stored tensors by name. Reading an attribute could run a parametrization."""
    for name in names.split():
        tensor = module._parameters.get(name, module._buffers.get(name))
        if tensor is not None and not nn.parameter.is_lazy(tensor) and tensor.device.type == "npu":
            yield tensor


def _format_for(module: nn.Module) -> tuple[Format, str]:
    """Returns the internal format, and the names of the tensors that get it."""
    if isinstance(module, nn.Linear | nn.MultiheadAttention):
        return Format.FRACTAL_NZ, "weight q_proj_weight k_proj_weight v_proj_weight"
    if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
        return Format.NC1HWC0, "weight bias running_mean running_var"
    if isinstance(module, nn.Conv2d) and module.groups == 1:
        return Format.FRACTAL_Z, "weight"
    return Format.FRACTAL_Z_3D, "weight" if isinstance(module, nn.Conv3d) else ""


def _is_used(layout: Format) -> bool:
    if layout == Format.FRACTAL_NZ:
        return not npu_config.get_mm_bmm_format_nd()
    return not npu_config.is_jit_compile_false()


def _rounds_conv3d() -> bool:
    """Returns whether tiling rounds a Conv3d's weight to fp16, as it does on all but A2 chips."""
    settings = _C.settings()
    return settings.rules != "off" and settings.chip.family.name != "A2"


def _recast(root: nn.Module, names_device: bool) -> None:
    for module in root.modules():
        layout, names = _format_for(module)
        for tensor in _on_card(module, names):
            if not _is_used(layout):
                break
            if layout == Format.FRACTAL_Z_3D and names_device and _rounds_conv3d():
                tensor.data.copy_(tensor.data.half())
            if npu_config._allows_internal_formats():
                npu_format_cast_(tensor.data, layout)


def _recasting(move: Callable[..., nn.Module], device_of: Callable[..., Any]) -> Any:
    @functools.wraps(move)
    def moved(self: nn.Module, *arguments: Any, **options: Any) -> nn.Module:
        result = move(self, *arguments, **options)
        _recast(self, names_device=device_of(*arguments, **options) is not None)
        return result

    return moved


def _device_of_to(*arguments: Any, **options: Any) -> Any:
    return internals.parse_to_arguments(*arguments, **options)[0]


def recast_when_moved() -> None:
    why = "The vendor gives weights their internal formats when a module moves to the card."
    patches.wrap(nn.Module, "to", lambda move: _recasting(move, _device_of_to), why)
    patches.wrap(nn.Module, "npu", lambda move: _recasting(move, lambda *_, **__: "npu"), why)
