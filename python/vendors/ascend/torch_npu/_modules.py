"""What the vendor does to a module that moves to the card."""

import functools
from collections.abc import Callable
from typing import Any

from torch import nn

from torch_npu._formats import Format, npu_format_cast_
from torch_npu.npu import npu_config


def _format_for(module: nn.Module) -> tuple[Format | None, list[str]]:
    if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
        return Format.NC1HWC0, ["weight", "bias", "running_mean", "running_var"]
    if isinstance(module, nn.Conv2d) and module.groups == 1:
        return Format.FRACTAL_Z, ["weight"]
    return (Format.FRACTAL_Z_3D, ["weight"]) if isinstance(module, nn.Conv3d) else (None, [])


def _recast(root: nn.Module) -> None:
    for module in root.modules():
        layout, names = _format_for(module)
        for tensor in (getattr(module, name) for name in names):
            if layout is None or tensor is None or nn.parameter.is_lazy(tensor):
                continue
            if tensor.device.type == "npu" and _uses_tiles():
                npu_format_cast_(tensor.data, layout)


def _uses_tiles() -> bool:
    return not npu_config.is_jit_compile_false() and npu_config._allows_internal_formats()


def _recasting(move: Callable[..., nn.Module]) -> Callable[..., nn.Module]:
    @functools.wraps(move)
    def moved(self: nn.Module, *arguments: Any, **options: Any) -> nn.Module:
        result = move(self, *arguments, **options)
        _recast(result)
        return result

    return moved


def recast_when_moved() -> None:
    for name in ("to", "npu"):
        setattr(nn.Module, name, _recasting(getattr(nn.Module, name)))
