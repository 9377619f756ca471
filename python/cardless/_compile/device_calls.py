"""Has Dynamo trace PyTorch's generic functions in place of the device's own."""

import inspect
from contextlib import nullcontext
from typing import Any, NoReturn

import torch

from cardless._api import amp, devices, streams
from cardless._api.devices import DeviceLike
from cardless._torch import compiler_patches, features, internals
from cardless._torch.compiler_internals import (
    AttrSource,
    SkipFunctionVariable,
    Unsupported,
    UserFunctionVariable,
    identity_guard,
)

# These functions return constants once the device has started.
_CONSTANTS = """device_count get_amp_supported_dtype get_device_capability get_device_name
    get_soc_version is_available is_bf16_supported"""


def _index(device: DeviceLike) -> int:
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    return torch.accelerator.current_device_index() if index is None else index


def _place(device: DeviceLike) -> torch.device:
    return torch.device(devices.device_type(), _index(device))


def _autocast(*args: Any, **kwargs: Any) -> Any:
    # Old releases would look for a stand-in's defaults on the class that it stands in for.
    return _generic_autocast(*args, **kwargs)


def _generic_autocast(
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
        builder.install_guards(identity_guard(value))
        source = AttrSource(builder.tx.import_source(stand_in.__module__), stand_in.__name__)
        return UserFunctionVariable(stand_in, source=source)

    compiler_patches.SUBSTITUTES.get()()[id(original)] = build


def _accelerator_calls(*names: str) -> list[Any]:
    """Returns the named functions of `torch.accelerator`, leaving out any that it lacks."""
    return [value for name, value in vars(torch.accelerator).items() if name in names]


def _run_eagerly(missing: features.Feature, callables: list[Any], classes: list[type]) -> None:
    """Has Dynamo end the graph where it meets one of `callables` or an instance of `classes`."""
    reason = missing.refusal()

    def skip(builder: Any, value: object) -> SkipFunctionVariable:
        builder.install_guards(identity_guard(value))
        return SkipFunctionVariable(value, reason=reason, source=builder.source)

    def refuse(builder: Any, value: object) -> NoReturn:
        raise Unsupported(reason)

    compiler_patches.SUBSTITUTES.get()().update(dict.fromkeys(map(id, callables), skip))
    compiler_patches.TYPE_HANDLERS.get()().update(dict.fromkeys(classes, refuse))
    for each in callables:
        for function in _functions_of(each):
            internals.hide_from_dynamo(function)


def _functions_of(value: Any) -> list[Any]:
    if inspect.isclass(value):
        return [function for _, function in inspect.getmembers(value, inspect.isfunction)]
    return [value]


def make_traceable() -> None:
    module = vars(getattr(torch, devices.device_type()))
    for name in module.keys() & _CONSTANTS.split():
        torch.compiler.assume_constant_result(module[name])
        # After a graph break, Dynamo would try to compile such a call on its own, and warn.
        internals.hide_from_dynamo(module[name])
    _substitute(amp.autocast, _autocast)
    if features.TRACED_DEVICE_CONTEXT.is_present():
        _substitute(devices.device, _on_device)
    else:
        contexts = [devices.device, *_accelerator_calls("device_index")]
        _run_eagerly(features.TRACED_DEVICE_CONTEXT, contexts, [])
    stand_ins: dict[Any, Any] = {
        devices.current_device: _current_device,
        devices.synchronize: _synchronize,
        streams.current_stream: _current_stream,
        streams.stream: _on_stream,
    }
    classes = list(streams.vendor_classes.values())
    if not features.TRACED_STREAMS.is_present():
        classes += [torch.Stream, torch.Event]
        # An old PyTorch would drop these calls from a graph, because they return no tensor.
        calls = _accelerator_calls(
            "current_stream", "set_device_index", "set_stream", "synchronize"
        )
        _run_eagerly(features.TRACED_STREAMS, [*stand_ins, *calls, *classes], classes)
        return
    compiler_patches.IN_GRAPH_CLASSES.get()().update(classes)
    for original, stand_in in stand_ins.items():
        _substitute(original, stand_in)
