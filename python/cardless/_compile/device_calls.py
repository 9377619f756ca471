"""Has Dynamo trace PyTorch's generic functions in place of the device's own."""

from contextlib import nullcontext
from typing import Any

import torch

from cardless._api import amp, devices, streams
from cardless._api.devices import DeviceLike
from cardless._torch import compiler_patches
from cardless._torch.compiler_internals import AttrSource, GuardBuilder, UserFunctionVariable

# These functions return constants once the device has started.
_CONSTANTS = """device_count get_amp_supported_dtype get_device_capability get_device_name
    get_soc_version is_available is_bf16_supported"""


def _index(device: DeviceLike) -> int:
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    return torch.accelerator.current_device_index() if index is None else index


def _place(device: DeviceLike) -> torch.device:
    return torch.device(devices.device_type(), _index(device))


def _autocast(
    enabled: bool = True, dtype: torch.dtype = torch.float16, cache_enabled: bool = True
) -> Any:
    return torch.autocast(devices.device_type(), dtype, enabled, cache_enabled)


def _current_device() -> int:
    return _index(None)


def _current_stream(device: DeviceLike = None) -> torch.Stream:
    return torch.accelerator.current_stream(_place(device))


def _on_device(device: DeviceLike) -> Any:
    return torch.accelerator.device_index(_index(device))


def _on_stream(stream: torch.Stream | None) -> Any:
    return nullcontext() if stream is None else stream


def _synchronize(device: DeviceLike = None) -> None:
    torch.accelerator.synchronize(_place(device))


def _substitute(original: object, stand_in: Any) -> None:
    """Works as `torch.compiler.substitute_in_graph`, but for classes too."""

    def build(builder: Any, value: object) -> UserFunctionVariable:
        is_class = isinstance(value, type)
        builder.install_guards(GuardBuilder.CLASS_MATCH if is_class else GuardBuilder.ID_MATCH)
        source = AttrSource(builder.tx.import_source(stand_in.__module__), stand_in.__name__)
        return UserFunctionVariable(stand_in, source=source)

    compiler_patches.SUBSTITUTES.get()()[id(original)] = build


def make_traceable() -> None:
    module = vars(getattr(torch, devices.device_type()))
    for name in module.keys() & _CONSTANTS.split():
        torch.compiler.assume_constant_result(module[name])
    compiler_patches.IN_GRAPH_CLASSES.get()().update(streams.vendor_classes.values())
    _substitute(amp.autocast, _autocast)
    _substitute(devices.current_device, _current_device)
    _substitute(devices.device, _on_device)
    _substitute(devices.synchronize, _synchronize)
    _substitute(streams.current_stream, _current_stream)
    _substitute(streams.stream, _on_stream)
