"""Gives fake tensors the results that a plugin gives real ones.

The plan runs at the sizes that are being traced. That raises its errors, and yields each result's
dtype and strides. Symbolic sizes come from the plugin's rule, or, for an operator that PyTorch or
another library defines, from that library.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from cardless import _C
from cardless._api.devices import device_type
from cardless._torch import patches
from cardless._torch.internals import (
    DynamicOutputShapeException,
    FakeTensor,
    FakeTensorMode,
    OpOverload,
    disable_current_modes,
    fake_impls,
    tree_leaves,
    tree_map,
    typical_value,
)
from cardless._tracing import operators, size_rules
from cardless._tracing.size_rules import Drawn, Fixed

_SYMBOLIC = torch.SymInt | torch.SymFloat | torch.SymBool


def _traced(value: Any) -> Any:
    """Returns a symbolic number's value in this trace, or a meta tensor for a fake one."""
    if isinstance(value, torch.Tensor):
        layout = [list(map(_traced, part)) for part in (value.shape, value.stride())]
        return torch.empty_strided(*layout, dtype=value.dtype, device="meta")
    if not isinstance(value, _SYMBOLIC):
        return value
    if value.node.hint is None:
        # The number depends on data. A typical value will do, since it has no bearing on the
        # layout.
        return typical_value(value.node, unknown=128)
    return value.node.pytype(value.node.hint)


def _rehearse(op: OpOverload, args: Any, kwargs: Any) -> _C.Rehearsal | None:
    with disable_current_modes():
        args, kwargs = tree_map(_traced, (tuple(args), dict(kwargs)))
        return _C.rehearse(op.name(), args, kwargs)


def _size(item: Any, planned: int) -> Any:
    if isinstance(item, Fixed):
        item.specialise()
        return planned
    if _traced(item) != planned:
        raise ValueError(f"it gives {_traced(item)} where the plan gives {planned}")
    return item


def _shape(item: Any, planned: torch.Tensor) -> list[Any]:
    if isinstance(item, Fixed):
        item.specialise()
        return list(planned.shape)
    sizes = list(item.shape if isinstance(item, torch.Tensor) else () if item is None else item)
    # An operator returns an empty or scalar placeholder for a result that its options switch off.
    if planned.shape in ((), (0,)) and [_traced(size) for size in sizes] != [0]:
        return list(planned.shape)
    if len(sizes) != planned.dim():
        raise ValueError(f"it gives rank {len(sizes)} where the plan gives {planned.dim()}")
    return [_size(size, known) for size, known in zip(sizes, planned.shape, strict=True)]


def _laid_out(shape: list[Any], planned: torch.Tensor, device: torch.device) -> torch.Tensor:
    if not any(isinstance(size, torch.SymInt) for size in shape):
        return torch.empty_strided(shape, planned.stride(), dtype=planned.dtype, device=device)
    order = operators.memory_order(planned)
    return torch.empty_permuted(shape, order, dtype=planned.dtype, device=device)


def _result(mode: FakeTensorMode, item: Any, planned: Any, device: torch.device) -> Any:
    """Returns the fake value for one result of the plan. `item` is its entry in the size rule."""
    if planned is None:
        return None
    if isinstance(planned, list):
        items = [item] * len(planned) if isinstance(item, Fixed) else item
        if len(items) != len(planned):
            raise ValueError(f"it gives {len(items)} tensors where the plan gives {len(planned)}")
        return [_result(mode, *pair, device) for pair in zip(items, planned, strict=True)]
    if isinstance(planned, torch.Tensor):
        with mode:
            return _laid_out(_shape(item, planned), planned, device)
    if not isinstance(item, Drawn):
        return _size(item, planned)
    return planned if mode.shape_env is None else mode.shape_env.create_unbacked_symint()


def _device_of(args: Any, kwargs: Any) -> torch.device | None:
    """Returns the card of a call, if it has exactly one. CPU tensors, such as lengths, may join."""
    leaves = tree_leaves((args, kwargs))
    tensors = [x for x in leaves if isinstance(x, torch.Tensor)]
    if not all(isinstance(x, FakeTensor) and x.layout == torch.strided for x in tensors):
        return None
    places = {x.device for x in tensors if x.device.type != "cpu"}
    if len(places) != 1 or any(x.is_nested for x in tensors):
        return None
    (device,) = places
    return device if device.type == device_type() else None


def _planned_results(
    mode: FakeTensorMode, op: OpOverload, call: Any, rehearsal: _C.Rehearsal, rule: str
) -> Any:
    """Returns the fake results of a plan. Without a size rule, every input size is specialised."""
    arguments, planned = operators.by_name(op, *call), rehearsal.results
    device = _device_of(*call) or arguments.get("device") or torch.device(device_type())
    items = [Fixed(call)] * len(planned)
    if rule:
        items = size_rules.evaluate(mode, rule, arguments, len(planned))
    results = []
    for item, result, given in zip(items, planned, operators.aliased(op, arguments), strict=True):
        if given is not None and _traced(given).shape != result.shape:
            with mode:  # The plan has resized an `out=` tensor.
                given.resize_(_shape(item, result))
        results.append(_result(mode, item, result, device) if given is None else given)
    return operators.as_returned(results)


def _own_results(mode: FakeTensorMode, op: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
    """Returns the fake results of an operator that a plugin defines."""
    has_tensors = any(isinstance(x, torch.Tensor) for x in tree_leaves((args, kwargs)))
    if has_tensors and _device_of(args, kwargs) is None:
        return NotImplemented
    form, rehearsal = _C.find_form(op.name()), _rehearse(op, args, kwargs)
    if form is None or rehearsal is None:
        # The plan needs values. Dynamo then breaks the graph, and makes the call eagerly.
        raise DynamicOutputShapeException(op)
    operators.check_declarations(op, form, rehearsal)
    try:
        return _planned_results(mode, op, (args, kwargs), rehearsal, form.sizes)
    except (AttributeError, LookupError, NameError, SyntaxError, TypeError, ValueError) as error:
        raise RuntimeError(f"The kSizes of {op.name()} is wrong: {error}.") from error


def _conformed(mode: FakeTensorMode, usual: Any, planned: Any, call: Any, device: Any) -> Any:
    """Gives `usual`, the library's own fake result, the layout of the plan's result."""
    if isinstance(planned, list):
        return [_conformed(mode, *pair, call, device) for pair in zip(usual, planned, strict=True)]
    if planned is None or usual is None:
        return _result(mode, Fixed(call), planned, device)
    if not isinstance(planned, torch.Tensor):
        return usual
    sizes, strides = (tuple(map(_traced, part)) for part in (usual.shape, usual.stride()))
    if (sizes, strides, usual.dtype) == (planned.shape, planned.stride(), planned.dtype):
        return usual
    if any(usual is x for x in tree_leaves(call)):  # The plan has resized an `out=` tensor.
        Fixed(call).specialise()
        with mode:
            return usual.resize_(planned.shape).as_strided_(planned.shape, planned.stride())
    is_known = sizes == planned.shape or planned.shape in ((), (0,))
    return _result(mode, usual if is_known else Fixed(call), planned, device)


def _library_results(
    mode: FakeTensorMode, op: OpOverload, call: Any, usual: Callable[[], Any]
) -> Any:
    """Returns the fake results of a plugin's operator that PyTorch or another library defines."""
    try:
        rehearsal = _rehearse(op, *call)
    except (IndexError, RuntimeError, TypeError, ValueError):
        rehearsal = None  # The real call will raise the error at the right place in the program.
    if rehearsal is None:
        return usual()
    # PyTorch's last resort is to run the real kernel, which would advance the generator.
    allowed, is_mutable = mode.allow_fallback_kernels, op._schema.is_mutable
    mode.allow_fallback_kernels = allowed and is_mutable
    try:
        results = usual()
    except (ArithmeticError, AttributeError, RuntimeError, TypeError):
        if is_mutable:  # Functionalization would need the library's shapes too.
            raise
        # The library has no shape function, or one that accepts less than the plugin does.
        return _planned_results(mode, op, call, rehearsal, rule="")
    finally:
        mode.allow_fallback_kernels = allowed
    pairs = zip(
        [results] if len(rehearsal.results) == 1 else results or (), rehearsal.results, strict=True
    )
    device = _device_of(*call)
    return operators.as_returned([_conformed(mode, *pair, call, device) for pair in pairs])


def _following_plugins(dispatch: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(dispatch)
    def follow(mode: FakeTensorMode, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
        usual = functools.partial(dispatch, mode, op, types, args, kwargs)
        if not isinstance(op, OpOverload):
            return usual()
        is_followed = _C.find_form(op.name()) is not None and not operators.is_own(op)
        # A draft export runs the real operator too, and compares the two results itself.
        if is_followed and _device_of(args, kwargs) and not mode.propagate_real_tensors:
            results = _library_results(mode, op, (args, kwargs), usual)
        else:
            results = usual()
        values = tree_leaves((args, results))
        if any(isinstance(x, FakeTensor) and x.device.type == device_type() for x in values):
            operators.protect_from_graph_passes(op)
        return results

    return follow


def install() -> None:
    why = "A plugin's plan gives the fake results of the operators that the plugin defines."
    # This check goes first, or PyTorch would take an operator with no tensor for a factory.
    checks = patches.table(fake_impls, "op_implementations_checks", why)
    checks.insert(0, (operators.is_own, _own_results))
    why = (
        "Fake results need the plugins' strides, and no hook runs after PyTorch's shape functions."
    )
    patches.wrap(FakeTensorMode, "_dispatch_impl", _following_plugins, why)
